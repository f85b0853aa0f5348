/* SPDX-License-Identifier: MIT */
/* lib/core/table/table.h and passes.h. Each leaves its slot in s, or SLOTS if there is none. */

inline find(buffer, id)
{
	s = 0;
	do
	:: atomic { s < SLOTS && tag[AT(buffer, s)] && key[AT(buffer, s)] != id -> s++ }
	:: s < SLOTS && tag[AT(buffer, s)] && key[AT(buffer, s)] == id -> break
	:: atomic { else -> s = SLOTS; break }
	od
}

/* Sets is_new if it made the slot. */
inline claim_key(buffer, id)
{
	atomic { s = 0; is_new = false; FORBID(no_memory, !backed[buffer]) }
	do
	:: s == slots[buffer] -> FORBID(overflow, true)
	:: s < slots[buffer] && tag[AT(buffer, s)] && key[AT(buffer, s)] == id -> break
	:: atomic { s < slots[buffer] && tag[AT(buffer, s)] && key[AT(buffer, s)] != id -> s++ }
	:: else ->
		if
		:: atomic { !key[AT(buffer, s)] && without != KEY_EXCHANGE ->
			key[AT(buffer, s)] = id; is_new = true }
		:: !key[AT(buffer, s)] && without == KEY_EXCHANGE ->
			key[AT(buffer, s)] = id; is_new = true
		:: else
		fi;
		if
		:: atomic { is_new || key[AT(buffer, s)] == id -> tag[AT(buffer, s)] = true; break }
		:: atomic { else ->
			tag[AT(buffer, s)] = tag[AT(buffer, s)] || without != HELPING_TAG; s++ }
		fi
	od
}

inline mirror(id, w)
{
	claim_key(target, id);
	atomic {
		if
		:: is_new || without != STORING_AGAIN -> word[AT(target, s)] = w
		:: else
		fi;
		s = 0; is_new = false
	}
}

#define HERE AT(seen_version & 1, s)

/* The passes judge a slot by its tag or by its key, so here each slot may be judged either way. */
proctype reader(byte id)
{
	byte seen_version, s, w;

	atomic { watched = id; answers = BIT(truth[id]) }
again:
	atomic { seen_version = version; s = 0; w = 0 }
	do
	:: s == SLOTS || !tag[HERE] -> break
	:: s < SLOTS && key[HERE] == id -> w = word[HERE]; break
	:: atomic { s < SLOTS && key[HERE] != id && (key[HERE] || tag[HERE]) -> s++ }
	:: s < SLOTS && !key[HERE] -> break
	od;
	atomic {
		if
		:: version != seen_version && without != READER_RETRY -> goto again
		:: else
		fi;
		FORBID(wrong_answer, !(answers & BIT((w == CLAIMED -> 0 : w))));
		watched = 0; answers = 0
	}
}
