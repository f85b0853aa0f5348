// SPDX-License-Identifier: MIT
/* A replica knows which delta it had last, so a follower keeps no state that a kill could lose. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connection.h"
#include "map/settings.h"

#define BLOCK_MS 200
#define QUIET_WAIT_MS 2000
#define PARTS_AT_ONCE 16

/* From check_in.lua. */
enum advice {
	ADVICE_WAIT = 1,
	ADVICE_FOLLOW,
	ADVICE_LOAD
};

struct news {
	uint64_t advice;
	uint64_t goal; /* the sequence to reach, or the base to load */
	bool base_is_whole;
	/* The head's. One of them changes with each round of a publisher that is alive. */
	uint64_t time_ns, age_ms;
	bool follows_origin; /* the stream's map took the place of the one that the replica copies */
	struct shown uuid, trouble;
	uint64_t asked_ms;
};

/* The file that is coming in. */
struct download {
	int fd;
	enum redis_key stream;
	uint64_t sequence, part; /* of the last entry read */
	uint64_t bytes;
	bool intact; /* no part is missing so far */
};

struct follower {
	struct conn conn;
	struct handle replica;
	struct settings settings;
	uint32_t initial_mode; /* of a replica that replaces none, or 0 */
	struct shown name; /* among the stream's followers */
	struct download download;
	uint64_t sequence; /* that the replica has */
	struct lag lag;
	struct news last; /* on this connection */
	bool publisher_seen; /* at work for the map of the last news */
	uint64_t heard_ms; /* when it last was, or there was no need to wait for it */
	/* Loading this one again would only lead to the same gap, or the same damage. */
	uint64_t spent_base;
	bool must_rebuild;
	/* The last file with a value that the replica's type cannot hold, or 0. */
	uint64_t unfit;
	bool waited; /* for a base, so the next one is the leader as it is now */
};

static void report(struct follower *f, bool connected)
{
	if (f->replica.map && f->lag.basis != LAG_UNKNOWN)
		report_feed(f->replica.map, ROWMAP_ROLE_FOLLOWER, connected, f->lag.current_ms);
}

static void start_after(struct download *d, enum redis_key stream, uint64_t sequence)
{
	*d = (struct download){
		.fd = d->fd, .stream = stream, .sequence = sequence, .part = UINT64_MAX
	};
}

static bool has_other_vectors(const struct rowmap_stats *replica,
			      const struct rowmap_options *given)
{
	return replica->dim &&
	       ((given->flags & ROWMAP_HAS_DTYPE && given->dtype != replica->dtype) ||
		(given->flags & ROWMAP_HAS_OPTIMIZER && given->optimizer != replica->optimizer));
}

static bool open_replica(struct follower *f)
{
	struct handle *replica = &f->replica;
	int err;

	rowmap_close(replica->map);
	err = try_open_handle(replica, replica->name, O_RDWR);
	f->must_rebuild = err;
	f->sequence = 0;
	if (err)
		return err == -ENOENT ||
		       conn_give_up(&f->conn, fail_map("open", replica->name, err));
	if (!replica->stats.replica)
		return conn_fail(
			&f->conn,
			"map %s is not a replica, and following would replace it (choose another name, or destroy it first)",
			quoted(replica->name).s);
	f->must_rebuild = has_other_vectors(&replica->stats, &f->settings.opts);
	f->sequence = replica->stats.origin_sequence;
	start_after(&f->download, KEY_DELTAS, f->sequence);
	f->lag.count = 0;
	if (replica->stats.role == ROWMAP_ROLE_FOLLOWER)
		lag_guess(&f->lag, replica->stats.lag_ms);
	return true;
}

static void decide_to_rebuild(struct follower *f, const char *cause)
{
	if (!f->must_rebuild)
		remark("rebuilding map %s: %s", quoted(f->replica.name).s, cause);
	f->must_rebuild = true;
}

/* These say that the file is not the right one, or not whole; any other error is this host's. */
static bool is_streams_fault(int err)
{
	return err == -ENOLINK || err == -EXDEV || err == -ENOTEMPTY || err == -EBADE ||
	       err == -ENOEXEC;
}

static bool fail_locally(struct follower *f, int err)
{
	const char *name = f->replica.name;

	if (err == -EBUSY)
		return conn_trouble(&f->conn, "another process is applying a delta");
	if (err == -EDOM)
		return conn_fail(
			&f->conn,
			"the leader has more rows than map %s may (destroy it, and follow with a larger --max-rows)",
			quoted(name).s);
	if ((err == -EBADR || err == -EPROTONOSUPPORT) && f->replica.map)
		return conn_give_up(&f->conn, fail_map("update", name, err));
	if (err == -ENOPROTOOPT)
		return conn_give_up(&f->conn, fail_file("follow", f->conn.address.stream, err));
	return conn_give_up(&f->conn, fail_create(name, f->settings.opts.backend, err));
}

static int stop_if_asked(void *arg, uint64_t done, uint64_t total)
{
	(void)arg, (void)done, (void)total;
	return conn_stopping();
}

/*
 * A replica that was made small for serving stays so, unless the options say otherwise. Not so for
 * another map: the replica may have been small only because the last one was.
 */
static void keep_vectors(const struct rowmap_stats *old, int fd, struct rowmap_load_options *opts)
{
	struct rowmap_snapshot base = { .struct_size = sizeof(base) };

	if (!old->dim || opts->flags & (ROWMAP_HAS_DTYPE | ROWMAP_HAS_OPTIMIZER) ||
	    old->optimizer != ROWMAP_OPTIMIZER_NONE || rowmap_inspect_fd(fd, &base) ||
	    memcmp(base.uuid, old->origin_uuid, sizeof(base.uuid)) != 0)
		return;
	opts->dtype = old->dtype;
	opts->optimizer = old->optimizer;
}

/* Whether a new file in the directory of @path has the group @gid, or can be given it. */
static bool can_set_group(const struct follower *f, const char *path, gid_t gid)
{
	struct shown copy = say("%s", path);
	struct stat directory;

	if (!stat(dirname(copy.s), &directory) && directory.st_mode & S_ISGID &&
	    directory.st_gid == gid)
		return true;
	return !fchown(f->download.fd, -1, gid);
}

/* The library narrows the mode of a replacement with another group, which would lock workers out. */
static bool check_replica_group(struct follower *f)
{
	const char *path = f->replica.stats.path;
	struct stat st;

	if (!f->replica.map || f->settings.opts.mode || stat(path, &st) ||
	    (st.st_mode >> 3 & 07) == (st.st_mode & 07) || can_set_group(f, path, st.st_gid))
		return true;
	return conn_fail(
		&f->conn,
		"cannot rebuild map %s with its group %u and mode %03o: uid %u is not in that group (add it, or give --mode)",
		quoted(f->replica.name).s, st.st_gid, st.st_mode & 0777, geteuid());
}

/* What the options leave open stays as the replica had it. */
static int load_base(struct follower *f)
{
	static const struct rowmap_stats none;
	const struct rowmap_stats *old = f->replica.map ? &f->replica.stats : &none;
	struct rowmap_load_options opts =
		load_options(&f->settings, ROWMAP_REPLICA | (f->replica.map ? ROWMAP_REPLACE : 0));

	opts.backend = old->backend ? old->backend : opts.backend;
	opts.layout = opts.layout ? opts.layout : old->layout;
	if (!opts.mode && !f->replica.map)
		opts.mode = f->initial_mode;
	opts.progress = stop_if_asked;
	keep_vectors(old, f->download.fd, &opts);
	return rowmap_load_fd(f->replica.name, f->download.fd, &opts, NULL);
}

/* Such a file stays in the stream after the leader's vector is mended. Only a later base gets past it. */
static bool pass_over_unfit(struct follower *f)
{
	if (f->download.stream == KEY_BASE && f->waited)
		return fail_locally(f, -EBADR);
	remark("map %s needs a new base: %s", quoted(f->replica.name).s,
	       show(rowmap_cause(-EBADR)).s);
	f->unfit = f->download.sequence;
	f->must_rebuild = true;
	f->waited = false;
	start_after(&f->download, KEY_DELTAS, f->sequence);
	return true;
}

static bool use_download(struct follower *f)
{
	struct rowmap_snapshot info = { .struct_size = sizeof(info) };
	const struct download d = f->download;
	int err = rowmap_inspect_fd(d.fd, &info);

	if (!err)
		err = d.stream == KEY_BASE ? load_base(f) : rowmap_apply_fd(f->replica.map, d.fd);
	if (err == -ECANCELED || err == -EINTR)
		return false;
	if (err == -EEXIST || err == -ESTALE)
		return open_replica(f);
	if (err == -EBADR)
		return pass_over_unfit(f);
	if ((err && !is_streams_fault(err)) || ftruncate(d.fd, 0))
		return fail_locally(f, err ? err : -errno);
	if (d.stream == KEY_BASE) {
		f->spent_base = d.sequence;
		f->unfit = 0;
		f->waited = false;
	}
	if (err && d.stream == KEY_BASE)
		return conn_trouble(&f->conn, "the stream's base is damaged");
	if (err) {
		decide_to_rebuild(f, "a delta is missing or damaged");
		return true;
	}
	if (d.stream == KEY_BASE && !open_replica(f))
		return false;
	f->sequence = d.sequence;
	lag_guess(&f->lag, age_of(info.time_ns));
	lag_reach(&f->lag, f->sequence);
	report(f, true);
	return true;
}

/* A file whose publisher died midway is simply followed by the first part of another. */
static bool take_entry(struct follower *f, const redisReply *entry)
{
	const redisReply *id = element(entry, 0), *fields = element(entry, 1);
	const redisReply *data = element(fields, 3);
	struct download *d = &f->download;
	uint64_t sequence, part;
	char *dash;

	if (!id || !id->str || !data || !data->str || !strchr(id->str, '-'))
		return conn_fail(&f->conn, "stream %s has an entry that rowmap did not write",
				 quoted(f->conn.address.stream).s);
	sequence = strtoull(id->str, &dash, 10);
	part = strtoull(dash + 1, NULL, 10);
	d->intact = !part || (d->intact && sequence == d->sequence && part == d->part + 1);
	d->sequence = sequence;
	d->part = part;
	if (!d->intact)
		return true;
	if (!part)
		d->bytes = 0;
	errno = ENOSPC;
	if (ftruncate(d->fd, (off_t)d->bytes) ||
	    pwrite(d->fd, data->str, data->len, (off_t)d->bytes) != (ssize_t)data->len)
		return fail_locally(f, -errno);
	d->bytes += data->len;
	return number_at(fields, 1) || use_download(f);
}

/* @owed: the head has said that there is more, so silence means that it has been deleted. */
static bool read_entries(struct follower *f, bool owed)
{
	const struct download *d = &f->download;
	const enum redis_key stream = d->stream;
	redisReply *reply = conn_call(
		&f->conn,
		TEXTS(text_of("XREAD"), text_of("COUNT"), NUMBER(PARTS_AT_ONCE), text_of("BLOCK"),
		      NUMBER(BLOCK_MS), text_of("STREAMS"), text_of(f->conn.keys[stream]),
		      text_of(say("%" PRIu64 "-%" PRIu64, d->sequence, d->part).s)));
	const redisReply *entries = element(element(reply, 0), 1);
	bool well = reply;

	for (size_t i = 0; well && element(entries, i); i++) {
		if (d->stream != stream || (stream == KEY_DELTAS && f->must_rebuild))
			break;
		well = take_entry(f, element(entries, i));
	}
	freeReplyObject(reply);
	if (well && !entries && owed && stream == KEY_DELTAS)
		decide_to_rebuild(f, "a delta is missing");
	else if (well && !entries && owed)
		f->spent_base = d->sequence + (d->part == UINT64_MAX);
	return well;
}

static bool is_loading(const struct download *d, uint64_t base)
{
	return d->stream == KEY_BASE && d->sequence + (d->part == UINT64_MAX) == base;
}

static bool check_in(struct follower *f, struct news *news)
{
	const uint64_t asked_ms = monotonic_ms();
	redisReply *reply = conn_eval(&f->conn, lua_check_in,
				      TEXTS(text_of(f->name.s),
					    text_of(show_uuid(f->replica.stats.origin_uuid).s),
					    f->must_rebuild ? text_of("-1") : NUMBER(f->sequence),
					    NUMBER(f->spent_base)));

	*news = (struct news){
		.advice = number_at(reply, 0),
		.goal = number_at(reply, 1),
		.base_is_whole = number_at(reply, 2),
		.time_ns = number_at(reply, 3),
		.age_ms = number_at(reply, 4),
		.follows_origin = number_at(reply, 5),
		.uuid = text_at(reply, 6),
		.trouble = text_at(reply, 7),
		.asked_ms = asked_ms,
	};
	return succeeded(reply);
}

/*
 * If the head has changed since the last check-in, the publisher wrote it after that check-in was
 * sent. That dates the head by this host's own count of time, with no wall clock.
 */
static void digest(struct follower *f, const struct news *news)
{
	const struct news *last = &f->last;
	const bool same_map = *news->uuid.s && !strcmp(news->uuid.s, last->uuid.s);
	const bool fresh =
		same_map && (news->time_ns != last->time_ns || news->age_ms != last->age_ms);

	f->publisher_seen = fresh || (same_map && f->publisher_seen);
	if (fresh || news->advice == ADVICE_FOLLOW)
		f->heard_ms = news->asked_ms;
	if (news->advice == ADVICE_FOLLOW && news->time_ns) {
		if (fresh)
			lag_add_milestone(&f->lag, news->goal,
					  (int64_t)(last->asked_ms - news->age_ms));
		if (f->sequence >= news->goal)
			lag_guess(&f->lag, age_of(news->time_ns));
		lag_reach(&f->lag, f->sequence);
	}
	f->last = *news;
}

static bool is_origin(const struct follower *f, const struct news *news)
{
	return f->replica.map && !strcmp(news->uuid.s, show_uuid(f->replica.stats.origin_uuid).s);
}

/* A Redis that restarts from an old dump must not undo a rollout, and no clock can tell it from one. */
static bool may_be_from_the_past(const struct follower *f, const struct news *news)
{
	return f->replica.map && !is_origin(f, news) && !news->follows_origin && !f->publisher_seen;
}

static bool wait_for_publisher(struct follower *f, const struct news *news)
{
	const struct shown stream = quoted(f->conn.address.stream);
	const bool silent = monotonic_ms() - f->heard_ms > QUIET_WAIT_MS;

	if (silent && !*news->uuid.s)
		conn_trouble(
			&f->conn,
			"there is no stream %s (start its publisher, with the same URL and --db)",
			stream.s);
	else if (silent && may_be_from_the_past(f, news))
		conn_trouble(&f->conn,
			     "stream %s may be an earlier map's, and its publisher is busy or gone",
			     stream.s);
	else if (silent)
		conn_trouble(&f->conn,
			     "stream %s has no base to load, and its publisher is busy or gone",
			     stream.s);
	else if (*news->trouble.s)
		conn_trouble(&f->conn, "the publisher of stream %s says: %s", stream.s,
			     news->trouble.s);
	/* The next base is a new one, though a sealed map gives it the same sequence. */
	f->spent_base = 0;
	f->waited = true;
	conn_pause(BLOCK_MS / 2);
	return true;
}

static bool fetch_base(struct follower *f, const struct news *news)
{
	/* No replica goes back to an earlier state of its own map either. */
	if ((is_origin(f, news) && news->goal < f->sequence) ||
	    (news->goal <= f->unfit && !f->waited)) {
		f->spent_base = news->goal;
		return true;
	}
	if (!is_loading(&f->download, news->goal)) {
		if (!check_replica_group(f))
			return false;
		if (!f->must_rebuild)
			remark("rebuilding map %s: %s", quoted(f->replica.name).s,
			       is_origin(f, news) ? "the stream no longer has what it lacks" :
						    "the stream is now another map's");
		start_after(&f->download, KEY_BASE, news->goal - 1);
	}
	return read_entries(f, news->base_is_whole);
}

static bool step(struct follower *f)
{
	struct news news;

	if (!check_in(f, &news))
		return false;
	digest(f, &news);
	report(f, true);
	if (news.advice == ADVICE_LOAD && !may_be_from_the_past(f, &news))
		return fetch_base(f, &news);
	if (news.advice != ADVICE_FOLLOW)
		return wait_for_publisher(f, &news);
	conn_is_well(&f->conn);
	if (f->download.stream != KEY_DELTAS)
		start_after(&f->download, KEY_DELTAS, f->sequence);
	return read_entries(f, news.goal > f->sequence);
}

static void follow(void *arg)
{
	struct follower *f = arg;
	bool well = true;

	/* The server may have lost entries that were read, and may have others in their place. */
	start_after(&f->download, KEY_DELTAS, f->sequence);
	*f->last.uuid.s = '\0';
	f->heard_ms = monotonic_ms();
	while (well && !conn_stopping())
		well = (!f->replica.map || !rowmap_stale(f->replica.map) || open_replica(f)) &&
		       step(f);
	if (conn_stopping() || f->conn.fatal)
		conn_part(&f->conn, lua_sign_off, text_of(f->name.s));
}

static void lost(void *arg)
{
	report(arg, false);
}

/*
 * A rebuilt replica is readable only by users who can read its source, so this file must exclude
 * nobody. It has no name, and other users cannot open it through /proc.
 */
static int create_download_file(void)
{
	const int fd = memfd_create("download", MFD_CLOEXEC);

	return fd < 0 || fchmod(fd, 0644) ? -errno : fd;
}

static int run(int argc, char **argv)
{
	const struct option *options =
		with_settings(FROM_SNAPSHOT, OPTIONS(VALUE("initial-mode", 'i'), CONN_OPTIONS));
	static struct follower f;
	char host[HOST_NAME_MAX + 1] = "", path[ROWMAP_MAX_PATH];
	char **args;
	int option, err, status;

	refuse_passwords(argc, argv);
	while ((option = next_option(argc, argv, options)) != -1)
		if (option == 'i')
			f.initial_mode = mode_argument(optarg);
		else if (!take_conn_option(&f.conn.address, option, optarg))
			take_setting(&f.settings, option, optarg);
	args = operands(argc, argv, 2, 2);
	if (read_address(&f.conn.address, args[1]))
		return EXIT_FAILURE;

	f.replica.name = args[0];
	f.download.fd = create_download_file();
	err = f.download.fd < 0 ? f.download.fd :
				  rowmap_path(args[0], f.settings.opts.backend, path);
	if (err)
		return fail_create(args[0], f.settings.opts.backend, err);
	gethostname(host, sizeof(host) - 1);
	f.name = say("%s:%s", host, path);
	status = open_replica(&f) ? conn_run(&f.conn, follow, lost, &f) : EXIT_FAILURE;
	rowmap_close(f.replica.map);
	return status;
}

const struct command follow_command = {
	.name = "follow",
	.synopsis = "NAME redis[s]://HOST:PORT/STREAM [OPTION...]",
	.summary = "Keep a replica of a published map",
	.help = "Creates the replica if need be, and keeps it current while workers read it. One that\n"
		"has fallen behind the stream is rebuilt and swapped in whole. It reconnects by itself,\n"
		"and runs until it is signalled. It then signs off, so that nothing is kept for it.\n\n" CONN_HELP
		"  --initial-mode OCTAL       as --mode, but a rebuild keeps the replica's mode (600)\n"
		"  --capacity N               ids that fit before it first grows (the leader's size)\n"
		"  --max-rows N               the hard limit on rows (the leader's)\n",
	.more_help = print_load_help,
	.run = run,
};
