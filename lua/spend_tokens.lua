-- Takes from a shared token bucket what a node has already handed out, so the bucket may go into debt.
-- A bucket is the moment, on Redis's clock, at which it will be full again. A full one has no key.
--
-- KEYS[1]  the bucket, a string
-- ARGV     microseconds that the tokens take to come back; the least microseconds from full that the bucket was at;
--          the most that it may be at
-- Returns  microseconds until it is full

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
-- With pcall, a key of another type counts as a full bucket and is overwritten.
local full_at = tonumber(redis.pcall('GET', KEYS[1])) or now
local until_full = math.min(math.max(full_at - now, tonumber(ARGV[2])) + tonumber(ARGV[1]), tonumber(ARGV[3]))

redis.call('SET', KEYS[1], string.format('%.0f', now + until_full), 'PX', string.format('%.0f', until_full / 1000 + 1))
return until_full
