/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROWMAP_MEMORY_H
#define ROWMAP_MEMORY_H

#include "core/image/contract.h"

struct rm_table;

int rm_memory_init(void);
void rm_memory_exit(void);

/* The image of a planned table, with no memory yet. It is destroyed only once nothing maps it. */
int rm_port_init(struct rm_port *port, struct inode *inode, const struct rm_table *t);
void rm_port_destroy(struct rm_port *port);

/*
 * The page at @offset, or for a hole one of zeros; referenced and locked. NULL if it has too many
 * users.
 */
struct page *rm_lock_page(struct rm_port *port, u64 offset);

#endif
