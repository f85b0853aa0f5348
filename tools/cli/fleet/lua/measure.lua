-- SPDX-License-Identifier: MIT
-- Returns the sequence, size and save time (0 if unknown) of each of the next 64 deltas. A last part
-- counts as a whole one.
local token, after = unpack(ARGV)
even_if_full()
if not renew(token) then return redis.error_reply(LOST) end
local found = {}
while #found < 3 * 64 do
  local entry = redis.call('XRANGE', deltas, after + 1, '+', 'COUNT', 1)[1]
  if not entry then break end
  local _, left, _, data, _, saved = unpack(entry[2])
  after = entry[1]:match('%d+')
  table.insert(found, after)
  table.insert(found, ((tonumber(left) or 0) + 1) * #(data or ''))
  table.insert(found, saved or 0)
end
return found
