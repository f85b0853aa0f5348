// SPDX-License-Identifier: MIT
/*
 * A seeded fuzzer of the module's commands, for a guest. In each round two processes send requests
 * to one file that starts empty. In half of the rounds only the first changes rows, so it knows what
 * every answer must be.
 */
#include <err.h>
#include <liburing.h>
#include <rowmap.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call.h"

#define DEFAULT_ROUNDS 30
#define MAX_EXTRA_ROUNDS 200
#define CALLS_PER_ROUND 400
#define STALL_SECONDS 300

static struct io_uring ring;
static const struct flaw *flaw;
static uint64_t round_seed;
/* A command that locks the map is rare, since most writes after it are refused. */
static uint32_t lock_odds = 32;
/* By command and by flaw: how often each did what it is there for. */
static uint32_t successes[256], refusals[256];

void fail(const struct call *call, const char *format, ...)
{
	const struct rowmap_request *request = &call->request;
	va_list args;

	printf("# ROWMAP_SEED=%lu: %s by %s, with %s\n# op %u, count %llu, result %llu, done %llu: ",
	       round_seed, call->command->name, call->by_ring ? "ring" : "ioctl",
	       flaw ? flaw->name : "no flaw", request->op, request->count, request->result,
	       request->done);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	puts("");
	exit(1);
}

static const struct command *choose_command(struct subject *s)
{
	for (;;) {
		const struct command *command = &commands[random_below(&s->random, command_count)];

		if (command->locks && !(s->has_features && one_in(&s->random, lock_odds)))
			continue;
		if (random_below(&s->random, 5) <= command->weight &&
		    (s->knows_rows || s->has_features || !command->changes_rows))
			return command;
	}
}

static void fill_arguments(struct call *call)
{
	const struct command *command = call->command;
	struct rowmap_request *request = &call->request;
	struct subject *s = call->subject;
	size_t data_bytes = command->data_in ?: command->data_out;
	uint32_t i, first = random_below(&s->random, IDS);
	uint64_t ids, rows, data;

	call->n =
		command->uses & (USES_IDS | USES_ROWS) ? random_size(&s->random, MAX_BATCH) - 1 : 0;
	ids = fill_pen(&s->ids_pen, call->n * sizeof(uint64_t), &s->random);
	rows = fill_pen(&s->rows_pen, call->n * sizeof(int32_t), &s->random);
	data = fill_pen(&s->data_pen, data_bytes, &s->random);
	for (i = 0; i < call->n; i++) {
		call->index[i] = (first + random_below(&s->random, 2 * call->n)) % IDS;
		memcpy(s->ids_pen.start + i * sizeof(*s->ids), &s->ids[call->index[i]],
		       sizeof(*s->ids));
	}
	for (i = 0; i < command->data_in; i++)
		s->data_pen.start[i] = one_in(&s->random, 32) ? random_next(&s->random) : 0;

	request->count = command->uses == USES_COUNT ? any_number(&s->random) : call->n;
	request->ids = command->uses & USES_IDS ? ids : 0;
	request->rows = command->uses & USES_ROWS ? rows : 0;
	request->data = data_bytes ? data : 0;
	request->value = command->uses & USES_VALUE ? any_number(&s->random) : 0;
	request->flags = command->flags & random_next(&s->random);
	if (command->fill)
		command->fill(call);
}

static void prepare(struct call *call, struct subject *s)
{
	call->subject = s;
	call->command = choose_command(s);
	call->request = (struct rowmap_request){ .op = call->command->op,
						 .tag = random_next(&s->random),
						 .result = random_next(&s->random),
						 .done = random_next(&s->random) };
	call->fd = call->command->only_reads ? s->read_only : s->write_only;
	if (one_in(&s->random, 2))
		call->fd = s->read_write;
	call->by_ring = one_in(&s->random, 2);
	call->cmd_op = call->request.tag;
	call->ioctl = ROWMAP_IOC_REQUEST;
	call->due = 0;
	call->address = 0;
	call->sqe_reserved = 0;
	fill_arguments(call);
}

static int send_by_ring(const struct call *call, uint64_t address)
{
	const struct rowmap_sqe_cmd payload = { address, call->sqe_reserved };
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	struct io_uring_cqe *cqe;
	int res;

	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, call->fd, NULL, 0, 0);
	sqe->cmd_op = call->cmd_op;
	sqe->flags = one_in(&call->subject->random, 4) ? IOSQE_ASYNC : 0;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
	if (io_uring_submit(&ring) != 1 || io_uring_wait_cqe(&ring, &cqe))
		fail(call, "no completion");
	res = cqe->res;
	io_uring_cqe_seen(&ring, cqe);
	return -res;
}

/* Returns a positive error, or 0. */
static int send_call(struct call *call)
{
	struct subject *s = call->subject;
	struct pen *pen = &s->request_pen;
	uint64_t address = fill_pen(pen, sizeof(call->request), &s->random);
	int error;

	memcpy(pen->start, &call->request, pen->bytes);
	address = call->address ?: address;
	if (call->by_ring)
		error = send_by_ring(call, address);
	else
		error = ioctl(call->fd, call->ioctl, address) ? errno : 0;

	if (memcmp(pen->start, &call->request, offsetof(struct rowmap_request, result)) ||
	    !pen_is_intact(pen) || !pen_is_intact(&s->ids_pen) || !pen_is_intact(&s->rows_pen) ||
	    !pen_is_intact(&s->data_pen))
		fail(call, "the module wrote where it should not");
	memcpy(&call->request, pen->start, pen->bytes);
	return error;
}

static bool is_formatted(const struct subject *s)
{
	struct rowmap_request lookup = { .op = ROWMAP_OP_LOOKUP };

	return !ioctl(s->read_only, ROWMAP_IOC_REQUEST, &lookup);
}

static bool may_get(const struct call *call, int error)
{
	const struct command *command = call->command;
	uint32_t i;

	if (call->subject->has_features && !command->only_reads &&
	    (error == EROFS || error == EREMOTE))
		return true;
	for (i = 0; i < COUNT_OF(command->errors); i++)
		if (error && command->errors[i] == error)
			return true;
	return false;
}

static void read_rows_again(const struct call *call)
{
	struct subject *s = call->subject;
	struct rowmap_request lookup = { .op = ROWMAP_OP_LOOKUP,
					 .count = IDS,
					 .ids = (uintptr_t)s->ids,
					 .rows = (uintptr_t)s->rows };

	if (ioctl(s->read_only, ROWMAP_IOC_REQUEST, &lookup))
		fail(call, "the lookup after it: %s", strerror(errno));
}

static void make_call(struct subject *s)
{
	static struct call call;
	bool formatted = is_formatted(s);
	int due, error;

	prepare(&call, s);
	flaw = one_in(&s->random, 3) ? &flaws[random_below(&s->random, flaw_count)] : NULL;
	due = flaw ? flaw->apply(&call) : 0;
	flaw = due ? flaw : NULL;
	/* Arguments that are wrong as well may be refused first. */
	if (flaw && flaw->late && call.due)
		return;
	due = due ?: call.due;
	error = send_call(&call);

	if (flaw && error == due)
		refusals[flaw - flaws]++;
	successes[call.command - commands] += !error;
	if (flaw && !flaw->late) {
		/* A malformed request is refused before its descriptor is looked at. */
		if (error != due && !(error == EINVAL && call.due == EINVAL))
			fail(&call, "\"%s\", not \"%s\"", strerror(error), strerror(due));
		return;
	}
	if (!formatted && error == EBADMSG)
		return;
	if (error != due && !may_get(&call, error))
		fail(&call, "\"%s\", not \"%s\"", strerror(error), strerror(due));

	if (s->knows_rows && !due && call.command->judge)
		call.command->judge(&call, error);
	else if (call.command->changes_rows && (formatted || is_formatted(s)))
		read_rows_again(&call);
}

static void make_calls(struct subject *s)
{
	uint32_t i;

	alarm(STALL_SECONDS);
	if (io_uring_queue_init(1, &ring, 0))
		errx(1, "cannot make a ring");
	for (i = 0; i < CALLS_PER_ROUND; i++)
		make_call(s);
	io_uring_queue_exit(&ring);
}

/* The library's view, through a mapping, must be the one that the commands gave. */
static void judge_map(const struct subject *s, const char *path)
{
	static int32_t rows[IDS];
	struct rowmap *map;
	int ret = rowmap_open(path, O_RDWR, &map);

	ret = ret ?: rowmap_check(map, NULL);
	if (ret)
		errx(1, "ROWMAP_SEED=%lu: %s", round_seed, rowmap_strerror(ret));
	rowmap_lookup(map, s->ids, IDS, rows);
	if (memcmp(rows, s->rows, sizeof(rows)))
		errx(1, "ROWMAP_SEED=%lu: the mapping has other rows", round_seed);
	rowmap_close(map);
}

static void run_round(struct subject *s)
{
	char path[32];
	int status;
	uint32_t i;
	pid_t pid;

	s->random = round_seed;
	for (i = 0; i < IDS; i++) {
		s->ids[i] = i < 3 ? i - 1ULL : random_next(&s->random);
		s->rows[i] = -1;
	}
	choose_features(s);
	s->read_write = open("/dev/rowmap", O_TMPFILE | O_RDWR, 0600);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", s->read_write);
	s->read_only = open(path, O_RDONLY);
	s->write_only = open(path, O_WRONLY);
	if (s->read_only < 0 || s->write_only < 0)
		err(1, "cannot make a file in /dev/rowmap");

	pid = fork();
	if (pid < 0)
		err(1, "cannot fork");
	s->knows_rows = pid && !s->has_features;
	s->random ^= !pid;
	make_calls(s);
	if (!pid)
		_exit(0);
	if (waitpid(pid, &status, 0) != pid || status)
		errx(1, "ROWMAP_SEED=%lu: the second process failed", round_seed);
	if (lseek(s->read_only, 0, SEEK_END) > 0) {
		if (s->has_features)
			read_rows_again(&(struct call){ .subject = s, .command = &commands[1] });
		judge_map(s, path);
	}
	close(s->write_only);
	close(s->read_only);
	close(s->read_write);
}

static bool all_succeeded(void)
{
	uint32_t i;

	for (i = 0; i < command_count; i++)
		if (!successes[i])
			return false;
	return true;
}

static bool report(uint32_t number, uint32_t count, const char *what, const char *name)
{
	printf("%s %u - %u %s %s\n", count ? "ok" : "not ok", number, count, what, name);
	return count;
}

/* usage: requests [ROUNDS] */
int main(int argc, char **argv)
{
	uint32_t i, rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : DEFAULT_ROUNDS;
	static struct subject s;
	bool ok = true;

	setlinebuf(stdout);
	make_pen(&s.request_pen);
	make_pen(&s.ids_pen);
	make_pen(&s.rows_pen);
	make_pen(&s.data_pen);
	s.unwritable = mmap(NULL, PEN_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	printf("1..%u\n", command_count + flaw_count);
	round_seed = choose_seed();
	for (i = 0; i < rounds; i++, round_seed++)
		run_round(&s);
	/* Chance may have left the rare ones without a success. */
	lock_odds = 2;
	for (i = 0; i < MAX_EXTRA_ROUNDS && !all_succeeded(); i++, round_seed++)
		run_round(&s);
	printf("# %u extra rounds\n", i);
	for (i = 0; i < command_count; i++)
		ok &= report(i + 1, successes[i], "successes of", commands[i].name);
	for (i = 0; i < flaw_count; i++)
		ok &= report(command_count + i + 1, refusals[i], "refusals of", flaws[i].name);
	return !ok;
}
