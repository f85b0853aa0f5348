/* SPDX-License-Identifier: GPL-2.0-only */
/* The map in a file. A file is made empty, formatted once, and freed with its inode. */
#ifndef ROWMAP_MAP_H
#define ROWMAP_MAP_H

#include "core/admin/admin.h"

struct rm_map {
	struct rm_port port;
	struct rm_table table;
	bool was_linked; /* the file has had a name */
};

/* NULL until the file is formatted. */
static inline struct rm_map *rm_map_of(const struct inode *inode)
{
	/* Pairs with the release in rm_map_create(): the map is seen whole. */
	return smp_load_acquire(&inode->i_private);
}

int rm_map_create(struct inode *inode, const struct rowmap_config *config);
void rm_map_destroy(struct rm_map *map);

/* Run the request at @user. If @tag is given, the request's must equal it. */
int rm_run_request(struct file *file, struct rowmap_request __user *user, const u32 *tag);

extern const struct file_operations rm_file_operations;

#endif
