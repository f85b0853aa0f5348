/* SPDX-License-Identifier: MIT */
/* kmod/gate.c, lib/map/gate.c, and the repair of lib/core/admin/audit.c. */
#define SHARED false
#define ALONE true

inline recount_room()
{
	room = slots[LIVE] - USED(LIVE)
}

inline abandon_resize()
{
	cursor = 0;
	phase = RELEASE;
	recount_room()
}

inline repair()
{
	do
	:: atomic { s < SLOTS ->
		if
		:: word[AT(LIVE, s)] == CLAIMED && without != DROPPING_DEAD_CLAIMS ->
			word[AT(LIVE, s)] = 0
		:: else
		fi;
		tag[AT(LIVE, s)] = tag[AT(LIVE, s)] || (key[AT(LIVE, s)] && without != MENDING_TAGS);
		s++
	}
	:: else -> break
	od;
	atomic {
		do
		:: next_row > settled_rows && !HAS_HOLDER(next_row) && !(queued & BIT(next_row - 1)) ->
			next_row--
		:: else -> break
		od;
		s = 0
	}
	do
	:: atomic { s < next_row ->
		queued = queued | (!HAS_HOLDER(s + 1) && without != REQUEUING_ROWS) << s;
		s++
	}
	:: else -> break
	od;
	if
	:: phase != IDLE && without != DISCARDING_TARGET -> abandon_resize()
	:: else -> recount_room()
	fi;
	settled_rows = (without == SETTLING_REPAIR -> settled_rows : next_row);
	s = 0
}

/* On shm every entry is alone. */
inline enter(alone)
{
	if
	:: atomic { !on_shm && !(alone) && owner == NOBODY -> sharers++ }
	:: atomic { (on_shm || (alone)) && owner == NOBODY && !sharers -> owner = _pid }
	:: atomic { owner == DEAD -> owner = _pid; s = 0 }
		repair()
	fi
}

inline leave()
{
	if
	:: atomic { owner != _pid -> sharers-- }
	:: atomic { owner == _pid && !on_shm -> owner = NOBODY }
	:: atomic { owner == _pid && on_shm -> settled_rows = next_row }
		owner = NOBODY
	fi
}

/* Follows the body of a process, and ends it before whichever step comes next. */
#define OR_DIE unless { atomic { doomed && owner == _pid -> owner = DEAD; doomed = false } }

/* A death outside the gate changes nothing that others can see. */
proctype killer(byte deaths)
{
	do
	:: atomic { deaths && owner != NOBODY && owner != DEAD && !doomed -> doomed = true; deaths-- }
	:: break
	od
}
