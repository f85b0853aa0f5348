/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Every option of a map, declared once. The core's range checks, a snapshot's header, rowmap_stat()
 * and the command's flags, help and stat are all made from this table. It is not installed.
 *
 * To add an option, give it a row here and a member of the same name in each struct that its kind
 * of row reaches:
 *
 *	LOCAL(member, most, ...)	in rowmap_options only; the library deals with it by hand
 *	SWITCH(member, BIT, ...)	ROWMAP_BIT of the options and ROWMAP_CONFIG_BIT of the
 *					configuration, which snapshots keep; 0 or 1 in rowmap_stats
 *	KEPT(member, most, role, stat, ...)	in rowmap_options, rowmap_config and rm_file_header
 *
 * A role of SHAPE says that the option decides what a row has, so that a delta and its map must
 * agree on it; else, or if a replay converts it, it is POLICY. A stat of SHOWN puts it in
 * rowmap_stats and in `rowmap stat`, and QUIET only in the struct.
 *
 * The rest of a row is for the command: the flag, the name of its value (NULL for none), its help,
 * and any later members of struct setting in tools/cli/map/settings.c. The rows are in the order of
 * the help.
 */
#ifndef ROWMAP_SETTINGS_H
#define ROWMAP_SETTINGS_H

#define RM_MAX_ROWS 0x7fffffffU
#define RM_MAX_GRACE_MS (7U * 24 * 60 * 60 * 1000)
#define RM_MAX_KEYS 2
#define RM_MAX_FIELDS 1024
#define RM_MAX_PAYLOAD 1024
#define RM_MAX_DIM 65536
#define RM_MAX_ADAM_DIM 32768 /* so that a block of rows fits a snapshot's frame */
#define RM_MAX_DTYPE 3
#define RM_MAX_OPTIMIZER 2
#define RM_MAX_SCALE (191U << 23) /* the bits of the float 2^64 */
#define RM_MAX_EVICT 3
#define RM_MAX_ADMIT_AFTER 255
#define RM_MAX_SKETCH (1U << 30)
#define RM_SKETCH_PER_ID 32 /* bytes of sketch for each sighting of its window */

/* clang-format off */
#define RM_SETTINGS(LOCAL, SWITCH, KEPT) \
	LOCAL(capacity, RM_MAX_ROWS, "capacity", "N", \
	      "ids that fit before the map first grows (1024)", .least = 1, .on_load = true) \
	LOCAL(max_rows, RM_MAX_ROWS, "max-rows", "N", \
	      "the hard limit: the embedding table's height\n" \
	      "(2147483647; less with kept keys or --dim)", \
	      .least = 1, .on_load = true) \
	KEPT(keys, RM_MAX_KEYS, SHAPE, SHOWN, "keys", "int|hex|string", \
	     "how every user of the map reads a key (int)", .choices = keys_names) \
	LOCAL(backend, ROWMAP_BACKEND_SHM, "backend", "kernel|shm", \
	      "the module where it is loaded, else shm", .choices = backend_names, .on_load = true) \
	LOCAL(layout, ROWMAP_LAYOUT_SEPARATE, "layout", "packed|separate", \
	      "keys and rows side by side, or in two arrays (packed)", \
	      .choices = layout_names, .on_load = true) \
	LOCAL(mode, 0777, "mode", "OCTAL", "who may read and write it (600, or a replaced map's)", \
	      .syntax = OCTAL, .on_load = true) \
	LOCAL(seed, ~0ULL, "seed", "N", "of the hash, for a reproducible layout (random)", \
	      .sets = ROWMAP_HAS_SEED) \
	KEPT(grace_ms, RM_MAX_GRACE_MS, POLICY, SHOWN, "grace", "DURATION", \
	     "before an erased row is reused: seconds, or a number\n" \
	     "with ms, s, m, h or d (60s; 0 with --evict)", \
	     .syntax = DURATION, .sets = ROWMAP_HAS_GRACE) \
	KEPT(reserved_rows, RM_MAX_ROWS, SHAPE, SHOWN, "reserved-rows", "N", \
	     "never assign the first N rows: for padding and unknowns") \
	KEPT(fields, RM_MAX_FIELDS, SHAPE, SHOWN, "fields", "N|NAME,NAME...", \
	     "several features, each with keys of its own", .least = 1, .syntax = NAMES) \
	LOCAL(flags, ~0U, "drop-keys", NULL, "store only the hash of a long key, not its bytes", \
	      .sets = ROWMAP_DROP_KEYS) \
	KEPT(dim, RM_MAX_DIM, SHAPE, SHOWN, "dim", "D", \
	     "give each row a vector of D values", .least = 1) \
	KEPT(dtype, RM_MAX_DTYPE, POLICY, SHOWN, "dtype", "TYPE", \
	     "of those values: float32, or for serving float16,\n" \
	     "bfloat16 or int8 (float32, or a snapshot's)", \
	     .choices = dtype_names, .sets = ROWMAP_HAS_DTYPE, .on_load = true) \
	KEPT(optimizer, RM_MAX_OPTIMIZER, POLICY, SHOWN, "optimizer", "NAME", \
	     "whose state a row keeps: adagrad, adam or none\n" \
	     "(adagrad, or a snapshot's; none unless float32)", \
	     .choices = optimizer_names, .sets = ROWMAP_HAS_OPTIMIZER, .on_load = true) \
	SWITCH(grow, GROW, "grow", NULL, \
	       "give vectors memory as rows are given out; implied\n" \
	       "by --dim without --max-rows", .on_load = true) \
	KEPT(init_scale, RM_MAX_SCALE, POLICY, QUIET, "init-scale", "X", \
	     "a new vector is uniform from -X to X (0)", .syntax = REAL) \
	KEPT(init_seed, ~0ULL, POLICY, QUIET, "init-seed", "N", \
	     "decides a new vector, together with its id (0)") \
	KEPT(payload_bytes, RM_MAX_PAYLOAD, SHAPE, SHOWN, "payload-bytes", "N", \
	     "store N bytes with each id", .least = 1) \
	SWITCH(counts, COUNTS, "counts", NULL, "count each row's uses, and note the last") \
	SWITCH(generations, GENERATIONS, "generations", NULL, \
	       "count how often each row is given out") \
	KEPT(evict, RM_MAX_EVICT, POLICY, SHOWN, "evict", "lru|lfu|age", \
	     "make way for new ids at --max-rows; implies --counts", .choices = evict_names) \
	KEPT(admit_after, RM_MAX_ADMIT_AFTER, POLICY, SHOWN, "admit-after", "N", \
	     "give an id a row once it has been seen N times", .least = 1) \
	KEPT(sketch_bytes, RM_MAX_SKETCH, POLICY, QUIET, "sketch-bytes", "N", \
	     "for --admit-after (32 to 128 a row, from 1 MiB to 1 GiB)", .least = 1)
/* clang-format on */

/* For the kinds of row that a user of the table has no need of. */
#define RM_SKIP(...)

#define RM_OR_OPTION(member, bit, ...) | ROWMAP_##bit
#define RM_OR_CONFIG(member, bit, ...) | ROWMAP_CONFIG_##bit
#define RM_OPTION_SWITCHES (0 RM_SETTINGS(RM_SKIP, RM_OR_OPTION, RM_SKIP))
#define RM_CONFIG_SWITCHES (0 RM_SETTINGS(RM_SKIP, RM_OR_CONFIG, RM_SKIP))

/* Of the configuration that `c` points to. */
#define RM_AND_IN_RANGE(member, most, ...) &&c->member <= (most)
#define RM_KEPT_ARE_IN_RANGE (1 RM_SETTINGS(RM_SKIP, RM_SKIP, RM_AND_IN_RANGE))

#endif
