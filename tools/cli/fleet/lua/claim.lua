-- SPDX-License-Identifier: MIT
-- Returns an enum claim, and then the lease's state, the eviction policy or the head's sequences.
-- `phase` is an enum claim_phase, and `observed` the lease's state from the caller's first attempt.
-- A new stream continues from `start`, where a placeholder follower retains the deltas for those
-- that have not reconnected yet.
local token, leader, start, phase, observed = unpack(ARGV)
local WON, HELD, FOREIGN, EVICTABLE = 1, 2, 3, 4
local FIRST, TIMED_OUT = '1', '3'

-- A user without +info cannot read the policy.
local memory = redis.pcall('INFO', 'memory')
local policy = type(memory) == 'string' and memory:match('maxmemory_policy:(allkeys%S*)')
if policy then return { EVICTABLE, policy } end

local lease_owner = redis.call('GET', lease)
local uuid, head_owner, renewals = unpack(redis.call('HMGET', head, 'uuid', 'token', 'renewals'))
if lease_owner and not (#lease_owner == 32 and lease_owner:match('^%x+$')) then
  return { FOREIGN }
end
if not uuid and not lease_owner and redis.call('EXISTS', deltas, bases, head, followers) > 0 then
  return { FOREIGN }
end
even_if_full()
local owner = head_owner or lease_owner
if owner and owner ~= token then
  -- An owner that renews by setting a TTL shows in PTTL, even if Redis then evicts the key.
  if phase == FIRST then redis.call('SET', lease, owner) end
  local state = table.concat({ owner, renewals or 0, redis.call('PTTL', lease) }, ' ')
  if phase ~= TIMED_OUT or state ~= observed then return { HELD, state } end
end
if uuid ~= leader then
  local earlier = (uuid and uuid .. ' ' or '') .. (redis.call('HGET', head, 'earlier') or '')
  redis.call('UNLINK', deltas, bases, head, followers)
  redis.call('HSET', head, 'uuid', leader, 'sequence', start, 'floor', start,
    'earlier', earlier:sub(1, 33 * 32))
  if start ~= '0' then redis.call('ZADD', followers, start, 'returning') end
end
if not redis.call('HGET', head, 'credit') then drop_base() end
local cut_short = (redis.call('HGET', head, 'sequence') + 1) .. '-0'
repeat
  local entries = redis.call('XRANGE', deltas, cut_short, '+', 'COUNT', 16)
  for _, entry in ipairs(entries) do redis.call('XDEL', deltas, entry[1]) end
until #entries == 0
redis.call('HSET', head, 'token', token)
renew(token)
return { WON, unpack(redis.call('HMGET', head, 'sequence', 'floor', 'used')) }
