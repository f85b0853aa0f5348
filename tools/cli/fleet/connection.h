/* SPDX-License-Identifier: MIT */
/* The connection to Redis that publish and follow share. docs/fleet.md describes the keys. */
#ifndef FLEET_CONNECTION_H
#define FLEET_CONNECTION_H

#include "lag.h"
#include "wire.h"

/* Every script gets all of them. */
enum redis_key {
	KEY_DELTAS,
	KEY_BASE,
	KEY_HEAD,
	KEY_FOLLOWERS,
	KEY_LEASE,
	KEY_COUNT
};

/* Every change to those keys is a script in lua/, which Redis runs atomically. */
extern const char lua_claim[], lua_resign[], lua_add_delta[], lua_add_base[], lua_measure[],
	lua_trim[], lua_check_in[], lua_sign_off[];

struct conn {
	struct address address;
	struct wire wire;
	char keys[KEY_COUNT][MAX_STREAM + sizeof(":followers")];
	unsigned int pause_ms; /* before the next attempt */
	bool fatal;
	bool has_worked;
	bool full; /* the last call failed only for lack of memory, and the connection is still good */
	bool parting;
	struct shown trouble; /* the last that was reported */
	uint64_t trouble_ms; /* when */
};

/* From here on, a call that returns false or NULL has said why, and the connection is to be given up. */

/*
 * Connect and call @work, again and again with back-off, until a signal asks to stop or an error is
 * fatal. @lost runs after each attempt. Returns an exit status.
 */
int conn_run(struct conn *conn, void (*work)(void *arg), void (*lost)(void *arg), void *arg);

bool conn_stopping(void);

/* A second signal has come, so even the last of the work is to be dropped. */
bool conn_stopping_now(void);

/* Sleep, unless or until a signal asks to stop. */
void conn_pause(uint64_t ms);

/* Work has got done, so the next failure is a new one. */
void conn_is_well(struct conn *conn);

/* Each returns false. A trouble that is the same as the last is printed once a minute. */
bool conn_retry(struct conn *conn, struct shown trouble);
bool conn_give_up(struct conn *conn, int printed);
#define conn_trouble(conn, ...) conn_retry(conn, say(__VA_ARGS__))
#define conn_fail(conn, ...) conn_give_up(conn, fail(__VA_ARGS__))

/* The caller frees the reply. */
redisReply *conn_call(struct conn *conn, int argc, const struct text *argv);
redisReply *conn_eval(struct conn *conn, const char *script, int argc, const struct text *argv);

/* Run a last script before the command ends. It only saves others time, so it may fail in silence. */
void conn_part(struct conn *conn, const char *script, struct text argument);

/* Whether there was a reply, which this frees. */
bool succeeded(redisReply *reply);

#define TEXTS(...) ARRAY_SIZE(((struct text[]){ __VA_ARGS__ })), ((struct text[]){ __VA_ARGS__ })
#define NUMBER(n) text_of(say("%" PRIu64, (uint64_t)(n)).s)

/* Element @i of an array. Whatever the server sent, these are safe: absent gives NULL, 0 or "". */
const redisReply *element(const redisReply *reply, size_t i);
uint64_t number_at(const redisReply *reply, size_t i);
struct shown text_at(const redisReply *reply, size_t i);

#define show_uuid(uuid) show_hex(uuid, 16)

#endif
