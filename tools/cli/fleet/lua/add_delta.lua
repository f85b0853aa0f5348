-- SPDX-License-Identifier: MIT
-- One part of a file of `bytes`, with `left` more to come. A sealed map's delta that was cut short
-- comes again under the same sequence, which Redis refuses; followers then rebuild.
local token, sequence, part, left, data, bytes, saved = unpack(ARGV)
if not renew(token) then return redis.error_reply(LOST) end
-- Redis packs small entries into one node, and keeps a deleted entry's bytes until the whole node
-- is deleted. The padding gives each entry its own node.
local added = redis.pcall('XADD', deltas, sequence .. '-' .. part, 'left', left, 'data', data,
  'saved', saved, 'padding', string.rep(' ', NODE_BYTES - #data))
if added.err and not added.err:find('smaller') then return added end
if left == '0' then
  redis.call('HSET', head, 'sequence', sequence)
  if redis.call('HGET', head, 'credit') then
    redis.call('HINCRBY', head, 'credit', '-' .. math.max(bytes, NODE_BYTES))
  end
end
return 1
