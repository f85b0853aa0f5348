-- SPDX-License-Identifier: MIT
-- Every script starts with this. The keys are in the order of enum redis_key.
-- A file, whether base or delta, is the entries SEQUENCE-0, SEQUENCE-1 and so on. The head is a hash:
--
-- uuid, token     the leader's map, and the publisher that writes for it. It has no token once that
--                 publisher has resigned
-- renewals        incremented by each call of that publisher
-- sequence, time  the last whole delta, and the time up to which there was no further change
-- age, trouble    how long ago that was, by the publisher's own count; why it sends no base
-- used            the sequence up to which the deltas have the rows' use
-- use_bytes       what this publisher has sent for that
-- earlier         the uuids of the maps that the stream had before, the latest first
-- floor           a replica that has this sequence, or a later one, finds all that it lacks
-- base            the sequence of the base, if there is one
-- credit          its bytes less those of the deltas since. Unset until the base is whole
-- base_saved      when the base was saved, by CLOCK_BOOTTIME on the leader's host, in ms
-- base_erasures   the leader's erase version before that save
-- wanted          set by a follower that needs a base
local deltas, bases, head, followers, lease = unpack(KEYS)
local LOST = 'LOST the stream is no longer as it was left'
local NODE_BYTES = 4096 -- the default of stream-node-max-bytes, and MIN_DELTA_BYTES in retention.c

-- A publisher that was stalled, or whose server has restarted, cannot write until it claims again.
-- The lease has no TTL, because volatile-* policies evict the keys that have one.
local function renew(token)
  return redis.call('HGET', head, 'token') == token and redis.call('SET', lease, token) and
    redis.call('HINCRBY', head, 'renewals', 1)
end

-- A full Redis lets a script write on once it has deleted. The scripts that make room call this.
local function even_if_full()
  redis.call('HDEL', head, '')
end

local function drop_base()
  redis.call('UNLINK', bases)
  redis.call('HDEL', head, 'base', 'credit', 'base_saved', 'base_erasures')
end
