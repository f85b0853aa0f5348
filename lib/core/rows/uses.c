// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The map's two measures of age: its time, and its eras. */
#include "uses.h"

/* Clocks that differ by less agree. */
#define SLACK_NS 1000000000ULL

#define ERA_TURNOVERS 2ULL
#define MIN_ERA_IDS 4096U

static bool agree(u64 a, u64 b)
{
	return a - b + SLACK_NS <= 2 * SLACK_NS;
}

/* All ones for a time that is before the last use, or before 1970, and so cannot be right. */
static u64 unless_past(u64 time, u64 clock)
{
	return time + SLACK_NS >= clock && !(time >> 63) ? time : ~0ULL;
}

/*
 * The map's time is the wall clock's, until that is set. Then it goes on at the pace of the uptime,
 * so that no id looks older or younger for it. Uptimes differ between time namespaces, so neither
 * clock is believed alone: of the two that have not gone back, the earlier is.
 */
static u64 judge(u64 clock, struct rm_leads *leads, u64 *wall)
{
	u64 uptime, by_wall, by_uptime, now, before;

	/* A process that was stopped between the two would see them disagree. */
	do {
		before = *wall;
		uptime = port_uptime_ns();
		*wall = port_wall_ns();
	} while (!agree(before, *wall));

	by_wall = unless_past(*wall + leads->wall, clock);
	by_uptime = leads->uptime ? unless_past(uptime + leads->uptime, clock) : ~0ULL;
	now = min(by_wall, by_uptime);
	if (!~now)
		now = clock;
	if (agree(*wall, now) || agree(*wall, by_uptime))
		leads->wall = 0;
	else if (!agree(*wall + leads->wall, now))
		leads->wall = now - *wall;
	now = *wall + leads->wall;
	if (!leads->uptime || !agree(uptime + leads->uptime, now))
		leads->uptime = (now - uptime) | 1;
	return now;
}

static struct rm_leads read_leads(const struct rm_table *t)
{
	return (struct rm_leads){ READ_ONCE(t->ctl->leads.wall), READ_ONCE(t->ctl->leads.uptime) };
}

/* Writers that race here each store leads that were right a moment ago. */
u64 rm_keep_time(const struct rm_table *t)
{
	const u64 clock = READ_ONCE(t->ctl->usage.clock);
	struct rm_leads leads = read_leads(t);
	u64 wall = port_wall_ns(), now = wall + leads.wall;

	if (likely(leads.uptime && agree(now, clock)))
		return now;
	now = judge(clock, &leads, &wall);
	WRITE_ONCE(t->ctl->leads.wall, leads.wall);
	WRITE_ONCE(t->ctl->leads.uptime, leads.uptime);
	return now;
}

u64 rm_time_lead(const struct rm_table *t)
{
	const u64 clock = READ_ONCE(t->ctl->usage.clock);
	struct rm_leads leads = read_leads(t);
	u64 wall = port_wall_ns();

	judge(clock, &leads, &wall);
	return leads.wall;
}

/* A kill in the middle repeats an era, which only makes some counts fade sooner. */
void rm_count_erased(const struct rm_table *t, u32 n)
{
	struct rowmap_eras *eras = &t->ctl->eras;
	const u32 size = t->ctl->ids.size + n;
	u32 i;

	eras->erased += n;
	if (eras->erased < ERA_TURNOVERS * max(size, MIN_ERA_IDS))
		return;
	/* In a file they travel with the notes. */
	if (rm_saves_eras(t))
		WRITE_ONCE(t->ctl->lineage.notes_epoch, rm_epoch(t));
	eras->erased = 0;
	for (i = ROWMAP_ERAS - 1; i; i--)
		WRITE_ONCE(eras->ended[i], eras->ended[i - 1]);
	WRITE_ONCE(eras->ended[0], rm_clock(t));
}
