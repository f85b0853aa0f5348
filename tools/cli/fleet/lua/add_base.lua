-- SPDX-License-Identifier: MIT
-- As add_delta.lua. A stream's first base is where its deltas start.
local token, sequence, part, left, data, bytes, saved, erasures = unpack(ARGV)
if not renew(token) then return redis.error_reply(LOST) end
if part == '0' then
  drop_base()
  redis.call('HSET', head, 'base', sequence, 'base_saved', saved, 'base_erasures', erasures)
  redis.call('HDEL', head, 'wanted')
  if redis.call('HGET', head, 'sequence') == '0' then
    redis.call('HSET', head, 'sequence', sequence, 'floor', sequence)
  end
end
redis.call('XADD', bases, sequence .. '-' .. part, 'left', left, 'data', data)
if left == '0' then redis.call('HSET', head, 'credit', bytes) end
return 1
