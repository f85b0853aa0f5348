-- SPDX-License-Identifier: MIT
-- Keeps what a follower needs from being trimmed. `origin` is the map that its replica copies, and
-- `reached` is -1 if it must rebuild. `spent_base` is of no use to it. Gives a struct news.
local name, origin, reached, spent_base = unpack(ARGV)
local WAIT, FOLLOW, LOAD = 1, 2, 3
local uuid, sequence, floor, base, wanted, time, age, earlier, trouble =
  unpack(redis.call('HMGET', head, 'uuid', 'sequence', 'floor', 'base', 'wanted', 'time', 'age',
    'earlier', 'trouble'))
if not uuid then return { WAIT } end

local function news(advice, goal)
  return { advice, goal, redis.call('HEXISTS', head, 'credit'), time or 0, age or 0,
    (earlier or ''):find(origin, 1, true) and 1 or 0, uuid, trouble or '' }
end

if sequence == '0' then return news(WAIT, 0) end
even_if_full()
if uuid == origin and tonumber(reached) >= tonumber(floor) then
  redis.call('ZADD', followers, reached, name)
  return news(FOLLOW, sequence)
end
if base and base ~= spent_base and not wanted then
  redis.call('ZADD', followers, base, name)
  return news(LOAD, base)
end
redis.call('ZADD', followers, sequence, name)
redis.call('HSET', head, 'wanted', 1)
return news(WAIT, 0)
