/* SPDX-License-Identifier: MIT */
/* The image, the gate, and the record that promises are held against. */
#define SLOTS 3
#define IDS 3 /* 1 to 3 */
#define ROWS 4
#define CLAIMED 255

#define MIN(a, b) ((a) < (b) -> (a) : (b))
#define BIT(n) (1 << (n))
#define AT(buffer, slot) ((buffer) * SLOTS + (slot))
#define LIVE (version & 1)
#define SPARE (1 - LIVE)

mtype = { IDLE, PREPARE, COPY, RELEASE };

byte key[2 * SLOTS];
byte word[2 * SLOTS]; /* a row plus one, 0, or CLAIMED */
bool tag[2 * SLOTS];
byte slots[2]; /* a buffer's size, all of which may be used */
bool backed[2];
byte version, cursor, room, next_row, max_rows;
mtype phase = IDLE;
byte queued; /* a bit for each erased row */
bool reuse; /* the grace period is zero; else it never ends */

#define USED(b) ((key[AT(b, 0)] > 0) + (key[AT(b, 1)] > 0) + (key[AT(b, 2)] > 0))
#define QUEUED ((queued & 1) + (queued >> 1 & 1) + (queued >> 2 & 1) + (queued >> 3 & 1))
#define ROWS_AVAILABLE (max_rows - next_row + reuse * QUEUED)

#define NOBODY 0
#define DEAD 255
bool on_shm;
byte owner, sharers;
byte settled_rows;
bool doomed;

/* The record. It changes in the same step as a row word of the live buffer. */
byte truth[IDS + 1];
byte exposed; /* a bit for each row that was ever published */
byte watched; /* the id that the reader is looking up */
byte answers; /* a bit for each word that it has had since the lookup began */

#define SIZE ((truth[1] > 0) + (truth[2] > 0) + (truth[3] > 0))
#define HAS_HOLDER(w) (truth[1] == (w) || truth[2] == (w) || truth[3] == (w))

inline record(id, w)
{
	truth[id] = w;
	answers = answers | (watched == id) << w
}

/* These stay false. They are there to put a fault's name in the verifier's message. */
hidden byte wrong_answer, shared_row, two_rows, early_reuse, overflow, no_memory;
hidden byte wrong_table, lost_row, bad_slot, memory_kept;
#define FORBID(fault, condition) assert(!(condition) || fault)
