-- Remembers the furthest that an activity's log has been known to get, long after its mirror has expired.
--
-- KEYS[1]  the mark, a string: the era, a space, the seq
-- ARGV     era, seq, seconds to live

-- With pcall, a key of another type counts as no mark and is overwritten.
local era, seq = string.match(tostring(redis.pcall('GET', KEYS[1])), '^(%d+) (%d+)$')
local ahead = (tonumber(era) or -1) - tonumber(ARGV[1])

if ahead < 0 or (ahead == 0 and tonumber(seq) <= tonumber(ARGV[2])) then
  redis.call('SET', KEYS[1], ARGV[1] .. ' ' .. ARGV[2], 'EX', ARGV[3])
end
