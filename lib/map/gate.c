// SPDX-License-Identifier: MIT
/*
 * The gate of the shm backend: one exclusive lock, which survives the death of its owner.
 *
 * The lock is a word that holds the owner's token. A handle has one token in each process, which
 * its threads share. A token is alive while an OFD lock is held on its byte of the map's file. The
 * file description with that lock is kept open by nothing but a mapping that fork() does not copy,
 * so it ends exactly when the process's memory does: by then none of its threads can write.
 * (A robust mutex names its owner by thread id, which means nothing in another PID namespace.)
 *
 * The gate is taken only from the dead, and whoever takes it repairs the map first.
 *
 * An owner who leaves while others sleep does not free the gate but offers it, and only a thread
 * that has slept may accept. Otherwise a busy writer would win it back every time. A thread
 * gives up only after it has seen that the gate is not on offer, so no offer is lost with it.
 *
 * On a host with no OFD locks, writers take turns on the file before they enter. So none ever waits
 * for the word, and a token that is found in it is dead.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/admin/admin.h"
#include "core/rows/rows.h"
#include "fork.h"
#include "gate.h"
#include "holder.h"
#include "messages.h"
#include "names.h"
#include "turns.h"
#include "wait.h"

/* The word is token << 1 | SLEEPERS. With no token, SLEEPERS alone is an offer. */
#define SLEEPERS 1U
#define OFFERED SLEEPERS
#define FIRST_TOKEN (1U << 30)
#define TOKEN_TRIES 1024

/* About as long as an owner stays for one chunk. */
#define SPINS 2000
/* How soon a death is noticed, or an offer to a sleeper who has since been stopped. */
#define NAP_NS 2000000

/* Wiped by fork(), so a child gets its own on first use. */
struct rm_token {
	u32 value;
	void *anchor; /* NULL where writers take turns */
	int turn; /* of the thread in the gate */
};

static struct flock token_lock(u32 token, short type)
{
	return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = token, .l_len = 1 };
}

/* In doubt, alive. */
static bool is_alive(const struct rm_port *port, u32 token)
{
	struct flock lock = token_lock(token, F_WRLCK);

	if (fcntl(port->fd, F_OFD_GETLK, &lock))
		return errno != EINVAL || rm_try_turn(port->fd);
	return lock.l_type != F_UNLCK;
}

/* Tokens repeat only after 2^30 handles, when one might still be held or be left in the word. */
static int lock_new_token(const struct rm_port *port, int fd, u32 *token)
{
	struct rm_gate *gate = rm_gate_of(port->table);
	int tries;

	for (tries = 0; tries < TOKEN_TRIES; tries++) {
		struct flock lock;

		*token = FIRST_TOKEN +
			 __atomic_add_fetch(&gate->tokens, 1, __ATOMIC_RELAXED) % FIRST_TOKEN;
		if (*token == READ_ONCE(gate->word) >> 1 || is_alive(port, *token))
			continue;
		lock = token_lock(*token, F_RDLCK);
		return fcntl(fd, F_OFD_SETLK, &lock) ? -errno : 0;
	}
	return -ENOLCK;
}

static int make_token(const struct rm_port *port)
{
	/* Only for reading, which a child that has dropped its privileges is likeliest to keep. */
	int err, fd = rm_reopen(port->fd, O_RDONLY);
	void *anchor;
	u32 token = 0;

	if (fd < 0)
		return rm_fail_system(
			"cannot open the map again, as each process that writes to it must");
	anchor = mmap(NULL, RM_PAGE, PROT_NONE, MAP_SHARED, fd, 0);
	if (anchor == MAP_FAILED) {
		err = -errno;
		goto out_close;
	}
	err = madvise(anchor, RM_PAGE, MADV_DONTFORK) ? -errno : lock_new_token(port, fd, &token);
	if (err) {
		munmap(anchor, RM_PAGE);
		goto out_close;
	}
	rm_sign_token(fd, token - FIRST_TOKEN);
	port->token->anchor = anchor;
	smp_store_release(&port->token->value, token);
out_close:
	close(fd);
	return err;
}

static int settle_for_turns(const struct rm_port *port)
{
	const int err = rm_try_turn(port->fd);

	if (err && err != -EBUSY)
		return err;
	smp_store_release(&port->token->value, FIRST_TOKEN);
	return 0;
}

static int ensure_token(const struct rm_port *port)
{
	int err = 0, cancel;

	if (likely(smp_load_acquire(&port->token->value)))
		return 0;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	rm_block_forks();
	if (!port->token->value)
		err = rm_has_ofd_locks(port->fd) ? make_token(port) : settle_for_turns(port);
	rm_allow_forks();
	pthread_setcancelstate(cancel, NULL);
	return err;
}

int rm_gate_attach(struct rm_port *port)
{
	port->token = rm_alloc_unforked(sizeof(*port->token));
	return port->token ? ensure_token(port) : -ENOMEM;
}

void rm_gate_detach(struct rm_port *port)
{
	if (!port->token)
		return;
	if (port->token->anchor)
		munmap(port->token->anchor, RM_PAGE);
	rm_free_unforked(port->token, sizeof(*port->token));
}

static bool swap_word(struct rm_gate *gate, u32 from, u32 to)
{
	return __atomic_compare_exchange_n(&gate->word, &from, to, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_RELAXED);
}

bool rm_gate_holder(const struct rm_port *port, struct rowmap_holder *holder)
{
	const u32 token = READ_ONCE(rm_gate_of(port->table)->word) >> 1;

	*holder = (struct rowmap_holder){};
	if (!token || !is_alive(port, token))
		return false;
	rm_identify(port->fd, token % FIRST_TOKEN, holder);
	return true;
}

static int give_up(struct rm_port *port, const struct rm_wait *wait, int err)
{
	struct rowmap_holder holder;

	WRITE_ONCE(port->patience.gave_up, true);
	if (!rm_gate_holder(port, &holder))
		return rm_fail_wait(wait, err, "other writers", "try again");
	return rm_fail_wait(wait, err, holder.text,
			    holder.stopped ? "continue it or kill it: the map stays whole" :
					     "it is writing to the map, or is frozen");
}

static int wait_for_gate(struct rm_port *port, struct rm_gate *gate)
{
	const struct timespec nap = { .tv_nsec = NAP_NS };
	struct rm_wait wait = { .patience = &port->patience };
	bool slept = false;
	u32 spins = 0;
	int err;

	for (;;) {
		const u32 word = READ_ONCE(gate->word), mine = port->token->value << 1;

		if (!word || (word == OFFERED && slept)) {
			/* One who has slept cannot know that nobody else still does. */
			if (swap_word(gate, word, mine | slept))
				return 0;
		} else if (spins++ < SPINS) {
			cpu_relax();
		} else if (slept && !is_alive(port, word >> 1)) {
			if (swap_word(gate, word, mine | SLEEPERS)) {
				WRITE_ONCE(gate->dirty, 1);
				return 0;
			}
		} else if (swap_word(gate, word, word | SLEEPERS)) {
			err = slept ? rm_keep_waiting(&wait) : 0;
			if (err)
				return give_up(port, &wait, err);
			/* This may be a child now. */
			err = ensure_token(port);
			if (err)
				return err;
			syscall(SYS_futex, &gate->word, FUTEX_WAIT, word | SLEEPERS, &nap, NULL, 0);
			slept = true;
		}
	}
}

static int take_turn(struct rm_port *port, struct rm_gate *gate, int mode)
{
	struct rm_wait wait = { .patience = &port->patience };
	int turn, err;

	while ((turn = rm_take_turn(port->fd)) == -EBUSY && !(mode & RM_TRY)) {
		err = rm_await_turn(&wait);
		if (err)
			return give_up(port, &wait, err);
	}
	if (turn < 0)
		return turn;
	port->token->turn = turn;
	if (!swap_word(gate, 0, FIRST_TOKEN << 1))
		WRITE_ONCE(gate->dirty, 1);
	return 0;
}

static void unlock(const struct rm_port *port, struct rm_gate *gate)
{
	if (unlikely(!port->token->anchor)) {
		smp_store_release(&gate->word, 0);
		rm_end_turn(port->token->turn);
		return;
	}
	if (!(__atomic_fetch_and(&gate->word, SLEEPERS, __ATOMIC_SEQ_CST) & SLEEPERS))
		return;
	if (syscall(SYS_futex, &gate->word, FUTEX_WAKE, 1, NULL, NULL, 0) < 1)
		swap_word(gate, OFFERED, 0);
}

int port_enter(struct rm_port *port, int mode)
{
	struct rm_gate *gate = rm_gate_of(port->table);
	int err = ensure_token(port);

	if (unlikely(!err && !port->token->anchor))
		err = take_turn(port, gate, mode);
	else if (!err && !swap_word(gate, 0, port->token->value << 1))
		err = mode & RM_TRY ? -EBUSY : wait_for_gate(port, gate);
	if (err)
		return err;
	if (unlikely(READ_ONCE(port->patience.gave_up)))
		WRITE_ONCE(port->patience.gave_up, false);
	if (likely(!gate->dirty))
		return 0;

	err = rm_repair(port->table, gate->settled_rows);
	if (err) {
		unlock(port, gate);
		return err;
	}
	/* Readers may hold the dead writer's rows, which a later repair must not take for unseen. */
	WRITE_ONCE(gate->settled_rows, rm_next_row(port->table));
	WRITE_ONCE(gate->is_starting_rows, 0);
	WRITE_ONCE(gate->dirty, 0);
	return 0;
}

void port_leave(struct rm_port *port, int mode)
{
	struct rm_gate *gate = rm_gate_of(port->table);

	(void)mode;
	WRITE_ONCE(gate->settled_rows, rm_next_row(port->table));
	WRITE_ONCE(gate->is_starting_rows, 0);
	unlock(port, gate);
}
