/* SPDX-License-Identifier: MIT */
/* The notes: what a map stores for user space alone. They have the user's pairs, and each field. */
#ifndef ROWMAP_NOTES_H
#define ROWMAP_NOTES_H

#include "core/admin/admin.h"
#include "map.h"

/* Snapshots store this as it is. Unused pairs are zeros, and come last. */
struct rm_notes {
	struct rowmap_meta meta[ROWMAP_MAX_META];
	struct rowmap_field fields[];
};

static inline u32 rm_field_count(const struct rm_table *t)
{
	return max(t->config.fields, 1U);
}

static inline bool rm_has_field(const struct rm_table *t, int field)
{
	return (u32)field < rm_field_count(t);
}

static inline int rm_fail_field(int field)
{
	return rm_fail(-ECHRNG, "the map has no field %d", field);
}

static inline u64 rm_field_offset(u32 field)
{
	return sizeof(struct rm_notes) + field * sizeof(struct rowmap_field);
}

/* Replace the notes of @version, and have the core keep their rows for unknown ids. */
int rm_write_notes(struct rowmap *map, const struct rm_notes *notes, u64 version, u32 flags);

/* The pair that has @key, else the first unused one, else NULL. */
struct rowmap_meta *rm_find_meta_pair(struct rm_notes *notes, const char *key);

typedef int (*rm_edit_fn)(const struct rm_table *t, struct rm_notes *notes, const void *arg);

/* Replace the notes by what @edit makes of them, again if another writer came between. */
int rm_edit_notes(struct rowmap *map, rm_edit_fn edit, const void *arg);

/* The same, for an @edit that may change the rows for unknown ids. */
int rm_edit_unknown(struct rowmap *map, rm_edit_fn edit, const void *arg);

struct rm_field_edit {
	int field;
	struct rowmap_field to;
};

#endif
