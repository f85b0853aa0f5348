-- SPDX-License-Identifier: MIT
-- Takes a struct cuts, and gives a struct survey: retention.h describes both.
local token, time, age, trouble, horizon, recent, oldest, doomed_base, used, use_bytes =
  unpack(ARGV)
even_if_full()
if not renew(token) then return redis.error_reply(LOST) end
redis.call('HSET', head, 'time', time, 'age', age, 'trouble', trouble,
  'used', used, 'use_bytes', use_bytes)
redis.call('ZREMRANGEBYSCORE', followers, '-inf', '(' .. horizon)
if redis.call('HGET', head, 'base') == doomed_base then drop_base() end
local sequence, floor, base, credit, wanted =
  unpack(redis.call('HMGET', head, 'sequence', 'floor', 'base', 'credit', 'wanted'))

local function place(rank)
  local score = redis.call('ZRANGE', followers, rank, rank, 'WITHSCORES')[2]
  return math.max(math.min(score or sequence, sequence), floor)
end

local slowest, keep = place(0), tonumber(recent)
if credit and tonumber(credit) >= 0 then keep = math.min(keep, base) end
keep = math.min(math.max(keep, oldest), slowest)
if base and not credit then keep = math.min(keep, base) end
if keep > tonumber(floor) then
  redis.call('XTRIM', deltas, 'MINID', keep + 1)
  redis.call('HSET', head, 'floor', keep)
  floor = keep
end
if base and tonumber(base) < keep then
  drop_base()
  base = false
end
return { sequence, floor, slowest, place(-1), base or 0, credit and 1 or 0, wanted or 0,
  unpack(redis.call('HMGET', head, 'base_saved', 'base_erasures')) }
