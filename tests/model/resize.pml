/* SPDX-License-Identifier: MIT */
/* lib/core/table/resize.c. A step copies or releases one slot. */

inline begin(capacity)
{
	slots[SPARE] = capacity;
	room = MIN(slots[LIVE] - USED(LIVE), capacity - (without == COUNTING_SIZE -> 0 : SIZE));
	atomic { cursor = 0; phase = PREPARE }
}

/* Starts by taking a slot, so it cannot run when none is left. */
inline copy_step()
{
	atomic { phase == COPY && cursor < slots[LIVE] ->
		from = AT(LIVE, cursor); target = SPARE; cursor++ }
	w = word[from];
	if
	:: w && (w != CLAIMED || without == SKIPPING_CLAIMS) -> mirror(key[from], w)
	:: else
	fi;
	atomic { from = 0; w = 0; target = 0 }
}

inline release_step()
{
	key[AT(SPARE, cursor)] = 0;
	atomic { word[AT(SPARE, cursor)] = 0; tag[AT(SPARE, cursor)] = false; backed[SPARE] = false }
	atomic {
		cursor++;
		if
		:: cursor == SLOTS -> cursor = 0; phase = IDLE
		:: else
		fi
	}
}

/* The gate is shared if there seems to be a slot to copy, and is taken again if there was none. */
inline finish_resize()
{
	do
	:: phase == IDLE -> break
	:: else ->
		enter(phase != COPY || (cursor >= slots[LIVE] && without != FLIPPING_ALONE));
		if
		:: copy_step()
		:: phase == COPY && cursor >= slots[LIVE] && (owner == _pid || without == FLIPPING_ALONE) ->
			version++;
			abandon_resize()
		:: atomic { phase == PREPARE && owner == _pid -> backed[SPARE] = true; phase = COPY }
		:: phase == RELEASE && owner == _pid -> release_step()
		:: else
		fi;
		leave()
	od
}

#define RESIZE_LOCALS byte s, w, from; bit target, is_new

proctype resizer(byte capacity)
{
	RESIZE_LOCALS;

	{
		enter(ALONE);
		if
		:: phase == IDLE && capacity >= SIZE -> begin(capacity)
		:: else
		fi;
		leave();
		finish_resize()
	} OR_DIE
}
