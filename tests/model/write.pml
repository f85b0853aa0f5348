/* SPDX-License-Identifier: MIT */
/* lib/core/write/assign.c, erase.c and rows.c. A batch has one id or two. */

inline claim()
{
	supply = MIN(n - next, ROWS_AVAILABLE);
	atomic { budget = MIN(room, supply); room = room - budget; i = next }
	do
	:: atomic { i < n && budget && claims < supply && rows[i] -> i++ }
	:: i < n && budget && claims < supply && !rows[i] ->
		claim_key(LIVE, ids[i]);
		if
		:: atomic { !word[AT(LIVE, s)] && without != ROW_EXCHANGE ->
			word[AT(LIVE, s)] = CLAIMED; won = true }
		:: !word[AT(LIVE, s)] && without == ROW_EXCHANGE ->
			word[AT(LIVE, s)] = CLAIMED; won = true
		:: word[AT(LIVE, s)] == CLAIMED && without == PUBLISHING_FIRST ->
			word[AT(LIVE, s)] != CLAIMED
		:: atomic { else -> rows[i] = (word[AT(LIVE, s)] == CLAIMED -> 0 : word[AT(LIVE, s)]) }
		fi;
		atomic {
			if
			:: won -> list[claims] = i; place[claims] = AT(LIVE, s); claims++
			:: else
			fi;
			budget = budget - (is_new || (won && (phase == PREPARE || phase == COPY) &&
						      without != SPENDING_ROOM_AGAIN));
			i++; s = 0; won = false; is_new = false
		}
	:: else -> break
	od;
	atomic { room = room + budget; budget = 0; supply = 0; i = 0 }
}

inline take_rows()
{
	atomic {
		do
		:: reuse && i < ROWS && count < claims ->
			if
			:: queued & BIT(i) -> queued = queued & ~BIT(i); taken[count] = i + 1; count++
			:: else
			fi;
			i++
		:: else -> break
		od;
		i = 0
	}
	atomic {
		do
		:: count < claims && next_row < max_rows ->
			FORBID(early_reuse, exposed & BIT(next_row));
			next_row++; taken[count] = next_row; count++
		:: else -> break
		od;
		i = 0
	}
}

inline publish()
{
	take_rows();
	do
	:: atomic { i < count ->
		FORBID(shared_row, HAS_HOLDER(taken[i]));
		FORBID(two_rows, truth[ids[list[i]]]);
		word[place[i]] = taken[i];
		record(ids[list[i]], taken[i]);
		exposed = exposed | BIT(taken[i] - 1);
		rows[list[i]] = taken[i];
		i++
	}
	:: atomic { i >= count && i < claims ->
		word[place[i]] = (without == DROPPING_CLAIMS -> CLAIMED : 0);
		i++
	}
	:: atomic { else -> i = 0; break }
	od;
	do
	:: atomic { i < count && phase == COPY && without != MIRRORING_ASSIGN -> target = SPARE }
		mirror(ids[list[i]], taken[i]);
		i++
	:: else -> break
	od;
	atomic {
		i = 0; count = 0; claims = 0; target = 0;
		list[0] = 0; list[1] = 0; place[0] = 0; place[1] = 0; taken[0] = 0; taken[1] = 0
	}
}

/* Waiting is a statement that blocks, so a wait that never ends is an invalid end state. */
inline settle()
{
	do
	:: atomic { next < n && rows[next] -> next++ }
	:: next < n && !rows[next] ->
		find(LIVE, ids[next]);
		atomic {
			s == SLOTS || word[AT(LIVE, s)] != CLAIMED;
			rows[next] = (s == SLOTS -> 0 : word[AT(LIVE, s)]);
			s = 0;
			FORBID(wrong_answer, rows[next] && rows[next] != truth[ids[next]]);
			if
			:: !rows[next] -> break
			:: else
			fi
		}
	:: else -> break
	od
}

/* Sets refused if no row is left. */
inline make_room()
{
	enter(ALONE);
	settle();
	refused = next < n && !ROWS_AVAILABLE;
	waits = next < n && !refused && !room && phase != IDLE;
	if
	:: next < n && !refused && !room && phase == IDLE -> begin(SLOTS)
	:: else
	fi;
	leave();
	if
	:: atomic { waits -> waits = false }
		finish_resize()
	:: else
	fi
}

/* A @second id of 0 is none. */
proctype writer(byte first, second)
{
	RESIZE_LOCALS;
	byte ids[2], rows[2], list[2], place[2], taken[2];
	byte n, next, i, supply, budget, claims, count;
	bool won, refused, waits;

	atomic { ids[0] = first; ids[1] = second; n = 1 + (second > 0) }
	{
		do
		:: next < n && !refused ->
			enter(SHARED);
			claim();
			publish();
			settle();
			leave();
			if
			:: next < n -> make_room()
			:: else
			fi
		:: else -> break
		od
	} OR_DIE
}

proctype eraser(byte id)
{
	byte s, w;

	{
		enter(without != ERASING_ALONE);
		find(LIVE, id);
		if
		:: atomic { s < SLOTS && word[AT(LIVE, s)] && word[AT(LIVE, s)] != CLAIMED ->
			w = word[AT(LIVE, s)]; word[AT(LIVE, s)] = 0; record(id, 0) }
			if
			:: phase == COPY && without != MIRRORING_ERASE ->
				find(SPARE, id);
				if
				:: s < SLOTS -> word[AT(SPARE, s)] = 0
				:: else
				fi
			:: else
			fi;
			queued = queued | BIT(w - 1)
		:: else -> FORBID(wrong_answer, owner == _pid && truth[id])
		fi;
		leave()
	} OR_DIE
}
