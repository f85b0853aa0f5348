-- SPDX-License-Identifier: MIT
even_if_full()
if not renew(ARGV[1]) then return redis.error_reply(LOST) end
redis.call('HDEL', head, 'token')
return redis.call('DEL', lease)
