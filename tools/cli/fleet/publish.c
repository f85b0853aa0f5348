// SPDX-License-Identifier: MIT
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "connection.h"
#include "retention.h"
#include "use.h"

/*
 * Short enough not to hold up Redis's other clients. With its entry's header it fits 256 KiB, past
 * which Redis's allocator would take a quarter more.
 */
#define PART_BYTES (255U << 10)
#define RENEW_MS 250
#define LEASE_TIMEOUT_MS 3000
#define CLAIM_INTERVAL_MS 50
#define MAX_INTERVAL_MS 1000
#define LEAST_MAX_BYTES (128ULL << 20)
#define MAX_BASE_PAUSE_MS 60000

/* From claim.lua. */
enum claim {
	CLAIM_WON = 1,
	CLAIM_HELD,
	CLAIM_FOREIGN,
	CLAIM_EVICTABLE
};

/* For claim.lua: how long the caller has observed another publisher's lease. */
enum claim_phase {
	PHASE_FIRST = 1,
	PHASE_WAITING,
	PHASE_TIMED_OUT
};

/* A base or a delta on its way. */
struct upload {
	int fd;
	const char *script;
	struct rowmap_snapshot info;
	int64_t current_ms; /* when it had every change */
	uint64_t saved_ms; /* when the save ended */
	uint64_t erase_version; /* the leader's, before the save began */
	uint64_t sent, parts;
	bool has_use;
	uint64_t use_bytes;
};

struct publisher {
	struct conn conn;
	struct handle leader;
	struct shown token;
	uint64_t interval_ms, max_bytes, save_flags;
	struct retention retention;
	struct use use;
	struct upload base, delta;
	uint64_t sequence; /* the stream's */
	/* Up to when the stream has everything, by the wall clock and by monotonic_ms(). */
	uint64_t time_ns;
	int64_t current_ms;
	bool caught_up; /* since the claim, before which the stream may have lost deltas */
	uint64_t slowest; /* where a stream that Redis has lost starts again, to spare rebuilds */
	uint64_t renewed_ms;
	bool leader_is_incomplete; /* this round's save failed with EREMOTE */
	bool base_goes_alone, last_delta, rest_is_sent;
	/* After a base that did not fit: that in words, and when to try another. */
	struct shown base_trouble;
	uint64_t base_pause_ms, next_base_ms;
};

#define TOKEN(p) text_of((p)->token.s)

static bool is_under_way(const struct upload *upload)
{
	return upload->sent < upload->parts;
}

static bool discard(struct upload *upload)
{
	upload->sent = upload->parts;
	return !ftruncate(upload->fd, 0) && !lseek(upload->fd, 0, SEEK_SET);
}

static bool fail_locally(struct publisher *p, int err)
{
	return conn_give_up(&p->conn, fail_map("publish", p->leader.name, err));
}

/* A replica that is published onward keeps its follower's figures. */
static void report(struct publisher *p, bool connected)
{
	if (p->leader.map && !p->leader.stats.replica && p->time_ns)
		report_feed(p->leader.map, ROWMAP_ROLE_PUBLISHER, connected, p->current_ms);
}

/* A map never leaves its host, so an earlier publisher's save times are comparable with ours. */
static bool take_stock(struct publisher *p, uint64_t floor)
{
	uint64_t after = floor;
	bool well = true;

	retention_reset(&p->retention, floor, monotonic_ms());
	for (size_t found = 1; well && found && after < p->sequence;) {
		redisReply *reply =
			conn_eval(&p->conn, lua_measure, TEXTS(TOKEN(p), NUMBER(after)));

		for (found = 0; well && element(reply, found); found += 3) {
			const uint64_t bytes = number_at(reply, found + 1);
			const uint64_t saved_ms = number_at(reply, found + 2) ?: monotonic_ms();

			after = number_at(reply, found);
			well = retention_add_delta(&p->retention, after, bytes, saved_ms) ||
			       fail_locally(p, -ENOMEM);
		}
		well = succeeded(reply) && well;
	}
	return well;
}

static bool resume_stream(struct publisher *p, const redisReply *reply)
{
	const uint64_t use_sequence = number_at(reply, 3);

	p->sequence = number_at(reply, 1);
	p->caught_up = false;
	/* Redis may have lost that. If nobody knows it, all use is sent once. */
	p->use.sequence = use_sequence ? use_sequence : MAX(MIN(p->use.sequence, p->sequence), 1);
	discard(&p->base);
	discard(&p->delta);
	return take_stock(p, number_at(reply, 2));
}

static bool fail_claim(struct publisher *p, uint64_t result, struct shown detail)
{
	const struct shown stream = quoted(p->conn.address.stream);

	if (result == CLAIM_HELD)
		return conn_fail(&p->conn, "stream %s already has a publisher", stream.s);
	if (result == CLAIM_EVICTABLE)
		return conn_fail(
			&p->conn,
			"Redis has maxmemory-policy %s, which can evict stream %s and its lease (set noeviction or a volatile-* policy)",
			detail.s, stream.s);
	return conn_fail(
		&p->conn,
		"Redis keeps something else under the name %s (choose another; if Redis evicted some of a stream's keys, delete the others)",
		stream.s);
}

/* Attempts are counted in place of time, so that a stall of Redis does not expire a live lease. */
static enum claim_phase get_claim_phase(unsigned int attempt)
{
	if (!attempt)
		return PHASE_FIRST;
	return attempt * CLAIM_INTERVAL_MS < LEASE_TIMEOUT_MS ? PHASE_WAITING : PHASE_TIMED_OUT;
}

/* Another publisher's lease has expired once its state is unchanged for LEASE_TIMEOUT_MS. */
static bool claim(struct publisher *p)
{
	struct shown observed = { "" };

	for (unsigned int attempt = 0; !conn_stopping(); attempt++) {
		redisReply *reply =
			conn_eval(&p->conn, lua_claim,
				  TEXTS(TOKEN(p), text_of(show_uuid(p->leader.stats.uuid).s),
					NUMBER(p->slowest), NUMBER(get_claim_phase(attempt)),
					text_of(observed.s)));
		const uint64_t result = number_at(reply, 0);
		const struct shown detail = text_at(reply, 1);
		const bool resumed = result == CLAIM_WON && resume_stream(p, reply);

		if (!succeeded(reply) || result == CLAIM_WON)
			return resumed;
		if (result != CLAIM_HELD || (attempt && strcmp(detail.s, observed.s) != 0))
			return fail_claim(p, result, detail);
		observed = detail;
		conn_pause(CLAIM_INTERVAL_MS);
	}
	return false;
}

/* With nothing else of the stream's to remove, only an admin can help. */
static void abandon_base(struct publisher *p, bool had_all_the_room)
{
	discard(&p->base);
	if (!had_all_the_room)
		return;
	p->base_trouble = say("a base of %.0f MiB does not fit in Redis (raise its maxmemory)",
			      (double)p->base.info.bytes / (1 << 20));
	conn_retry(&p->conn, p->base_trouble);
	p->base_pause_ms = MIN(2 * p->base_pause_ms + 1000, MAX_BASE_PAUSE_MS);
	p->next_base_ms = monotonic_ms() + p->base_pause_ms;
}

static struct survey read_survey(const redisReply *reply)
{
	return (struct survey){
		.head = number_at(reply, 0),
		.floor = number_at(reply, 1),
		.slowest = number_at(reply, 2),
		.fastest = number_at(reply, 3),
		.base = number_at(reply, 4),
		.base_is_whole = number_at(reply, 5),
		.base_is_wanted = number_at(reply, 6),
		.base_saved_ms = number_at(reply, 7),
		.base_erase_version = number_at(reply, 8),
	};
}

static bool trim(struct publisher *p)
{
	struct retention *r = &p->retention;
	const uint64_t now = monotonic_ms();
	const bool only_a_base = !retention_bytes(r) && !is_under_way(&p->delta);
	struct cuts cuts;
	redisReply *reply;

	r->erase_version = rowmap_get_erase_version(p->leader.map);
	cuts = retention_decide(r, now);
	reply = conn_eval(&p->conn, lua_trim,
			  TEXTS(TOKEN(p), NUMBER(p->caught_up ? p->time_ns : 0),
				NUMBER(now - p->current_ms), text_of(p->base_trouble.s),
				NUMBER(cuts.horizon), NUMBER(cuts.recent), NUMBER(cuts.oldest),
				NUMBER(cuts.doomed_base), NUMBER(p->use.sequence),
				NUMBER(p->use.total_bytes)));
	if (!reply)
		return false;
	retention_observe(r, read_survey(reply), monotonic_ms());
	p->slowest = r->stream.slowest;
	if (is_under_way(&p->base) && p->base.sent && !r->stream.base)
		abandon_base(p, only_a_base);
	return succeeded(reply);
}

/* During a save. Trimming renews the lease, and goes on removing expired files. */
static int keep_lease(void *arg, uint64_t done, uint64_t total)
{
	struct publisher *p = arg;

	(void)done, (void)total;
	if (monotonic_ms() - p->renewed_ms < RENEW_MS)
		return 0;
	p->renewed_ms = monotonic_ms();
	return conn_stopping_now() || !trim(p);
}

static int keep_lease_until_stopped(void *arg, uint64_t done, uint64_t total)
{
	return conn_stopping() || keep_lease(arg, done, total);
}

/* A rowmap_wait_fn has no argument for these. */
static struct publisher *waiting_publisher;
static rowmap_wait_fn next_wait_handler;

static int keep_lease_while_waiting(struct rowmap *map, uint64_t waited_ms)
{
	return keep_lease(waiting_publisher, 0, 0) ? -EINTR : next_wait_handler(map, waited_ms);
}

/* A save blocks while a writer holds the lock, or while a follower applies a delta to a relay. */
static int save_leader(struct publisher *p, struct upload *upload,
		       const struct rowmap_save_options *opts)
{
	int err;

	if (!discard(upload))
		return -errno;
	upload->erase_version = rowmap_get_erase_version(p->leader.map);
	waiting_publisher = p;
	next_wait_handler = rowmap_on_wait(keep_lease_while_waiting);
	err = rowmap_save_fd(p->leader.map, upload->fd, opts, &upload->info);
	rowmap_on_wait(next_wait_handler);
	upload->saved_ms = monotonic_ms();
	return err;
}

static bool take(struct publisher *p, struct upload *upload, struct rowmap_save_options opts)
{
	const struct rowmap_stats *stats = &p->leader.stats;
	int err;

	opts.size = sizeof(opts);
	opts.arg = p;
	opts.flags = p->save_flags;
	upload->info.struct_size = sizeof(upload->info);
	p->renewed_ms = monotonic_ms();
	/* A relay passes its own lag on. */
	upload->current_ms = (int64_t)(p->renewed_ms - (stats->replica ? stats->lag_ms : 0));
	err = save_leader(p, upload, &opts);
	upload->sent = upload->parts = 0;
	if (err == -ECANCELED || err == -EINTR)
		return false;
	p->leader_is_incomplete = err == -EREMOTE;
	if (p->leader_is_incomplete)
		return conn_trouble(&p->conn, "cannot save map %s: %s", quoted(p->leader.name).s,
				    rowmap_cause(err));
	if (err == -EAGAIN)
		return conn_trouble(&p->conn, "the map changes faster than it can be read");
	if (err)
		return fail_locally(p, err);
	if (!opts.since || upload->info.changes)
		upload->parts = (upload->info.bytes + PART_BYTES - 1) / PART_BYTES;
	return true;
}

/* If Redis is full, the part stays to be sent once there is room. */
static bool send_part(struct publisher *p, struct upload *upload)
{
	static char part[PART_BYTES];
	ssize_t bytes = pread(upload->fd, part, sizeof(part), (off_t)(upload->sent * PART_BYTES));

	if (bytes < 0)
		return fail_locally(p, -errno);
	if (!succeeded(
		    conn_eval(&p->conn, upload->script,
			      TEXTS(TOKEN(p), NUMBER(upload->info.sequence), NUMBER(upload->sent),
				    NUMBER(upload->parts - upload->sent - 1), { part, bytes },
				    NUMBER(upload->info.bytes), NUMBER(upload->saved_ms),
				    NUMBER(upload->erase_version)))))
		return false;
	if (++upload->sent == upload->parts)
		discard(upload);
	return true;
}

static bool take_delta(struct publisher *p)
{
	struct rowmap_snapshot since = { .struct_size = sizeof(since), .sequence = p->sequence };
	struct upload *delta = &p->delta;

	memcpy(since.uuid, p->leader.stats.uuid, sizeof(since.uuid));
	delta->has_use =
		p->use.every_ms != USE_NEVER &&
		(p->last_delta || use_is_due(&p->use, p->leader.stats.next_row, monotonic_ms()));
	return take(p, delta,
		    (struct rowmap_save_options){
			    .since = &since,
			    .progress = keep_lease,
			    .uses_since = delta->has_use ? p->use.sequence : ROWMAP_NO_USES,
			    .use_bytes = &delta->use_bytes,
		    });
}

static void note_use(struct publisher *p)
{
	const struct rowmap_snapshot *info = &p->delta.info;
	const uint64_t use_bytes = MIN(p->delta.use_bytes, info->changes), now = monotonic_ms();

	use_note_changes(&p->use, info->changes - use_bytes, now);
	if (p->delta.has_use)
		use_note_carried(&p->use, info->sequence, use_bytes, now);
}

/* One that is under way is finished even if a signal asks to stop. */
static bool send_delta(struct publisher *p)
{
	struct upload *delta = &p->delta;

	if (!is_under_way(delta) && !take_delta(p))
		return false;
	while (is_under_way(delta))
		if (conn_stopping_now() || !send_part(p, delta))
			return false;
	p->time_ns = delta->info.time_ns;
	p->current_ms = delta->current_ms;
	p->caught_up = true;
	note_use(p);
	if (!delta->parts)
		return true;
	p->sequence = delta->info.sequence;
	return retention_add_delta(&p->retention, p->sequence, delta->info.bytes,
				   delta->saved_ms) ||
	       fail_locally(p, -ENOMEM);
}

static bool base_is_due(const struct publisher *p)
{
	return (p->retention.stream.base_is_wanted || !p->sequence) && !is_under_way(&p->base) &&
	       !is_under_way(&p->delta) && monotonic_ms() >= p->next_base_ms;
}

static bool take_base(struct publisher *p)
{
	if (!take(p, &p->base,
		  (struct rowmap_save_options){ .progress = keep_lease_until_stopped }))
		return false;
	/* No follower can use a delta before it has the stream's first base. */
	p->base_goes_alone =
		retention_add_base(&p->retention, p->base.info.bytes, monotonic_ms()) ||
		!p->sequence;
	return true;
}

/*
 * A base goes out between deltas, so that a new follower does not hold the others up. It gets twice
 * their share, so the deltas that pile up behind it come to no more than half of it.
 */
static bool send_base(struct publisher *p)
{
	struct upload *base = &p->base;
	uint64_t share, deadline;

	if (base_is_due(p) && !take_base(p))
		return false;
	share = base->sent + 2 * p->delta.parts;
	deadline = monotonic_ms() + p->interval_ms;
	while (is_under_way(base) && !conn_stopping()) {
		if (!send_part(p, base))
			return false;
		if (!p->sequence)
			p->sequence = p->use.sequence = base->info.sequence;
		if (!is_under_way(base)) {
			*p->base_trouble.s = '\0';
			p->base_pause_ms = 0;
		}
		if (base->sent >= share && monotonic_ms() >= deadline)
			break;
	}
	return true;
}

/* A rollout on the leader becomes one on every follower. */
static bool reopen(struct publisher *p)
{
	rowmap_close(p->leader.map);
	p->slowest = p->next_base_ms = p->use.sequence = 0;
	if (open_handle(&p->leader, p->leader.name, O_RDWR))
		return conn_give_up(&p->conn, EXIT_FAILURE);
	return claim(p);
}

static bool look_at_leader(struct publisher *p)
{
	int err;

	if (rowmap_stale(p->leader.map) && !reopen(p))
		return false;
	err = restat(&p->leader);
	/* Past the size of the map, a laggard has less to read if it rebuilds. */
	p->retention.max_bytes =
		p->max_bytes ? p->max_bytes : MAX(p->leader.stats.bytes, LEAST_MAX_BYTES);
	return !err || fail_locally(p, err);
}

static bool delta_is_due(const struct publisher *p)
{
	if (is_under_way(&p->delta))
		return true;
	return p->sequence && !(is_under_way(&p->base) && p->base_goes_alone) &&
	       retention_has_room(&p->retention);
}

/*
 * The connection stays open while Redis is full or the leader is incomplete. Trimming then renews the
 * lease and frees memory, and the next round resumes the upload.
 */
static bool is_transient_failure(struct publisher *p)
{
	p->retention.full = p->conn.full;
	return p->conn.full || p->leader_is_incomplete;
}

static bool is_upload_expired(const struct publisher *p, const struct upload *upload)
{
	return is_under_way(upload) && retention_is_expired(&p->retention, upload->saved_ms,
							    upload->erase_version, monotonic_ms());
}

static bool run_round(struct publisher *p)
{
	p->retention.full = p->leader_is_incomplete = false;
	if (!look_at_leader(p) || (!send_base(p) && !is_transient_failure(p)) ||
	    (delta_is_due(p) && !send_delta(p) && !is_transient_failure(p)) || !trim(p))
		return false;
	/* A full Redis can block an upload indefinitely. Claiming again deletes its parts. */
	if (p->retention.full &&
	    (is_upload_expired(p, &p->base) || is_upload_expired(p, &p->delta)))
		return claim(p);
	if (!p->retention.full && !p->leader_is_incomplete && monotonic_ms() >= p->next_base_ms)
		conn_is_well(&p->conn);
	report(p, true);
	return true;
}

/* Followers get all that was written before the signal, so that one of them can take over. */
static void send_the_rest(struct publisher *p)
{
	if (!p->sequence || p->conn.fatal)
		return;
	p->last_delta = true;
	p->rest_is_sent = (!is_under_way(&p->delta) || send_delta(p)) && send_delta(p) && trim(p);
}

static void publish(void *arg)
{
	struct publisher *p = arg;
	bool well;

	if (!claim(p))
		return;
	well = look_at_leader(p) && trim(p);
	while (well && !conn_stopping()) {
		const uint64_t next = monotonic_ms() + p->interval_ms;
		uint64_t now;

		well = run_round(p);
		now = monotonic_ms();
		if (well && now < next)
			conn_pause(next - now);
	}
	if (conn_stopping())
		send_the_rest(p);
	if (conn_stopping() || p->conn.fatal)
		conn_part(&p->conn, lua_resign, TOKEN(p));
}

/* One that never got to write leaves the figures alone: they may be a rival's. */
static void lost(void *arg)
{
	report(arg, false);
}

static uint64_t bytes_argument(const char *what, const char *text)
{
	static const char *const units[] = { "", "K", "M", "G", "T" };
	const size_t digits = strspn(text, "0123456789");
	uint64_t count;

	if (parse_unsigned((struct text){ text, digits }, 10, &count))
		count = 0;
	for (size_t i = 0; count && i < ARRAY_SIZE(units); i++) {
		const char *rest = text + digits + !!i;

		if (!strncasecmp(text + digits, units[i], !!i) && count <= UINT64_MAX >> 10 * i &&
		    (!*rest || !strcasecmp(rest, "B") || (i && !strcasecmp(rest, "iB"))))
			return count << 10 * i;
	}
	usage_error("%s must be a number of bytes above 0, such as 500000, 64M or 2G, not %s", what,
		    quoted(text).s);
}

static void read_options(struct publisher *p, int argc, char **argv)
{
	const struct option *options =
		OPTIONS(VALUE("interval", 'i'), VALUE("retain", 'r'), VALUE("max-bytes", 'm'),
			VALUE("carry-use", 'c'), FLAG("drop-state", 'x'), CONN_OPTIONS);
	int option;

	refuse_passwords(argc, argv);
	while ((option = next_option(argc, argv, options)) != -1)
		if (option == 'i')
			p->interval_ms = duration_argument("--interval", optarg, 1);
		else if (option == 'r')
			p->retention.retain_ms = duration_argument("--retain", optarg, 365);
		else if (option == 'x')
			p->save_flags = ROWMAP_DROP_STATE;
		else if (option == 'm')
			p->max_bytes = bytes_argument("--max-bytes", optarg);
		else if (option == 'c')
			p->use.every_ms = strcmp(optarg, "never") ?
						  duration_argument("--carry-use", optarg, 365) :
						  USE_NEVER;
		else
			take_conn_option(&p->conn.address, option, optarg);
	if (!p->interval_ms || p->interval_ms > MAX_INTERVAL_MS)
		usage_error("--interval must be from 1ms to 1s");
}

static int run(int argc, char **argv)
{
	static struct publisher p = {
		.interval_ms = 100,
		.retention.retain_ms = 600000,
		.use.every_ms = 30000,
		.base.script = lua_add_base,
		.delta.script = lua_add_delta,
	};
	uint8_t token[16];
	char **args;
	int status;

	read_options(&p, argc, argv);
	args = operands(argc, argv, 2, 2);
	if (read_address(&p.conn.address, args[1]) || open_handle(&p.leader, args[0], O_RDWR))
		return EXIT_FAILURE;

	if (getentropy(token, sizeof(token)))
		return fail_map("publish", args[0], -errno);
	p.token = show_uuid(token);
	p.base.fd = memfd_create("base", MFD_CLOEXEC);
	p.delta.fd = memfd_create("delta", MFD_CLOEXEC);
	status = p.base.fd < 0 || p.delta.fd < 0 ? fail_map("publish", args[0], -errno) :
						   conn_run(&p.conn, publish, lost, &p);
	if (conn_stopping() && p.sequence && !p.rest_is_sent)
		remark("the last changes to map %s may not have been sent", quoted(args[0]).s);
	retention_free(&p.retention);
	rowmap_close(p.leader.map);
	return status;
}

const struct command publish_command = {
	.name = "publish",
	.synopsis = "NAME redis[s]://HOST:PORT/STREAM [OPTION...]",
	.summary = "Stream a map's changes to Redis",
	.help = "Sends a base and then deltas, and trims those that no follower needs. It reconnects\n"
		"by itself, and runs until it is signalled. A stream has one publisher.\n\n"
		"  --interval DURATION        between deltas, up to 1s (100ms)\n"
		"  --retain DURATION          how far behind a follower may fall before it has to\n"
		"                             rebuild, and how long Redis keeps erased keys (10m)\n"
		"  --max-bytes SIZE           the same in bytes of deltas, such as 2G (the map's size in\n"
		"                             memory, and at least 128M)\n"
		"  --carry-use DURATION|never how long counts and times of use may wait for a delta (30s)\n"
		"  --drop-state               leave out the optimizer's state, which servers do not need\n" CONN_HELP,
	.run = run,
};
