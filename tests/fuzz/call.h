/* SPDX-License-Identifier: MIT */
/* One request of the module's fuzzer. A command makes it well formed, and a flaw may then spoil it. */
#ifndef FUZZ_CALL_H
#define FUZZ_CALL_H

#include <linux/rowmap.h>

#include "support/random.h"

#define IDS 6000
#define MAX_BATCH 4500 /* more than two chunks */
#define PEN_BYTES (1 << 16)

#define USES_COUNT (1 << 0)
#define USES_IDS (1 << 1)
#define USES_ROWS (1 << 2)
#define USES_VALUE (1 << 3)
#define USES_BYTES (1 << 4) /* of data whose size varies */
#define READS_ROWS (1 << 5) /* and does not write them */

/* Memory that ends at an unmapped page. What is put in it has canaries on both sides. */
struct pen {
	unsigned char *end;
	unsigned char *start; /* of the contents */
	size_t bytes;
};

/* A file, which starts empty, and what one process knows of it. */
struct subject {
	int read_write, read_only, write_only;
	uint64_t random;
	uint64_t ids[IDS];
	int32_t rows[IDS];
	bool knows_rows; /* only this process changes them */
	/* With features, both processes change rows, and only the map's invariants are judged. */
	bool has_features;
	struct rowmap_config features;
	struct pen request_pen, ids_pen, rows_pen, data_pen;
	void *unwritable; /* PEN_BYTES of zeros */
};

struct call {
	struct subject *subject;
	const struct command *command;
	struct rowmap_request request;
	uint32_t n;
	uint32_t index[MAX_BATCH]; /* into the subject's ids */
	int due; /* an error that the arguments call for, unless one of the command's comes first */

	/* How it is sent. */
	int fd;
	bool by_ring;
	uint64_t address; /* of the request, if not its pen's */
	uint32_t cmd_op;
	uint64_t sqe_reserved;
	unsigned long ioctl;
};

/* A new command needs only @op, @name, and what applies of the members up to @errors. */
struct command {
	enum rowmap_op op;
	const char *name;
	unsigned int uses;
	uint32_t flags;
	size_t data_in, data_out; /* the size of its struct, if it reads or writes one */
	bool only_reads; /* so it needs no descriptor that is open for writing */
	bool changes_rows;
	bool locks; /* it may make the map refuse later writes */
	int errors[8]; /* that a well-formed request may get */
	unsigned int weight; /* extra chances to be chosen */
	/* Improves on the random arguments. */
	void (*fill)(struct call *call);
	/* Holds the answer against the subject's rows, and updates them. Else they are read again. */
	void (*judge)(struct call *call, int err);
};

struct flaw {
	const char *name;
	/* Returns the error that is then due, or 0 if it does not apply to this call. */
	int (*apply)(struct call *call);
	/* Found only while the command runs, which may by then have had an effect. */
	bool late;
};

extern const struct command commands[];
extern const struct flaw flaws[];
extern const uint32_t command_count, flaw_count;

/* Small, or else far more than any guest has memory for. */
uint64_t any_number(uint64_t *random);

/* features.c: the commands and arguments that only a map with features has a use for. */
void choose_features(struct subject *s);
void fill_records(struct call *call), fill_rows(struct call *call), fill_put(struct call *call);
void fill_notes(struct call *call), fill_cut(struct call *call), fill_origin(struct call *call);
void fill_grow(struct call *call), fill_vectors(struct call *call);
void fill_notes_and_ranges(struct call *call), fill_swap(struct call *call);
void fill_transaction(struct call *call), fill_sketch(struct call *call);

void make_pen(struct pen *pen);
/* Make room for @bytes, at any alignment, and return their address. */
uint64_t fill_pen(struct pen *pen, size_t bytes, uint64_t *random);
bool pen_is_intact(const struct pen *pen);

__attribute__((noreturn, format(printf, 2, 3))) void fail(const struct call *call,
							  const char *format, ...);

#endif
