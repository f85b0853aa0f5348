// SPDX-License-Identifier: MIT
#include "map/notes.h"
#include "notes.h"
#include "usage-state.h"

/* Before version 3, the eras were the value of the last pair, under this key. */
static const char eras_key[ROWMAP_MAX_META_KEY + 1] = "\0eras";

bool rm_copy_notes(struct rm_rounds *r)
{
	const struct rm_save *s = r->s;
	const bool has_notes = rm_read_notes(s->t, r->notes, 0, s->t->notes_bytes);
	struct rm_summary summary;

	/* After the notes, whose writer stores its epoch first. The end of an era stores it too. */
	rm_summarize(s->t, &summary);
	r->saves_eras = !s->since || summary.notes_epoch > s->since;
	r->saves_notes = has_notes && r->saves_eras;
	return summary.notes_epoch <= r->cut->epoch;
}

int rm_save_notes(struct rm_rounds *r)
{
	const int err = r->saves_eras ? rm_save_eras(&r->s->file, r->t) : 0;

	if (err || !r->saves_notes)
		return err;
	r->s->file.end.changes += r->t->notes_bytes;
	return rm_write_frame(&r->s->file, RM_FRAME_NOTES, r->notes, r->t->notes_bytes);
}

static int migrate_eras(struct rowmap *map, struct rowmap_meta *pair)
{
	int err;

	if (memcmp(pair->key, eras_key, sizeof(eras_key)))
		return 0;
	err = rm_replay_eras(map, pair->value, sizeof(struct rowmap_eras));
	*pair = (struct rowmap_meta){};
	return err;
}

int rm_replay_notes(struct rowmap *map, const void *frame)
{
	const struct rm_table *t = &map->table;
	struct rm_notes *notes = malloc(t->notes_bytes);
	int err;

	if (!notes)
		return -ENOMEM;
	memcpy(notes, frame, t->notes_bytes);
	err = migrate_eras(map, &notes->meta[ROWMAP_MAX_META - 1]) ?:
		      rm_write_notes(map, notes, rm_notes_version(t), ROWMAP_REQUEST_REPLAY);
	free(notes);
	return err;
}
