-- Replaces an activity's mirror, unless the one that is there is newer. One that is as new is only renewed.
-- Counts are absolute, so a write that is lost, repeated or late does no harm.
--
-- KEYS[1]  the mirror, a hash
-- ARGV     epoch, seq, milliseconds to live, state, then pairs of field and value
-- Returns  the epoch and seq that the mirror has afterwards

local epoch, seq = tonumber(ARGV[1]), tonumber(ARGV[2])

if redis.call('TYPE', KEYS[1]).ok == 'hash' then
  local there = redis.call('HMGET', KEYS[1], 'epoch', 'seq')
  local their_epoch, their_seq = tonumber(there[1]) or 0, tonumber(there[2]) or 0
  if their_epoch > epoch or (their_epoch == epoch and their_seq > seq) then
    return { their_epoch, their_seq }
  elseif their_epoch == epoch and their_seq == seq then
    redis.call('HSET', KEYS[1], 'state', ARGV[4])
    redis.call('PEXPIRE', KEYS[1], ARGV[3])
    return { epoch, seq }
  end
end

redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'epoch', ARGV[1], 'seq', ARGV[2], 'state', ARGV[4])
-- In lots, because unpack is limited by Lua's stack.
for first = 5, #ARGV, 1000 do
  redis.call('HSET', KEYS[1], unpack(ARGV, first, math.min(first + 999, #ARGV)))
end
redis.call('PEXPIRE', KEYS[1], ARGV[3])
return { epoch, seq }
