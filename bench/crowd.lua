-- A wrk script that stops sending at a count or a time, waits for every answer, and prints a tally as JSON. So the
-- tally can be checked against the stock exactly. It reads the file as it goes, and starts over at its end.
-- Arguments: a file of requests that lack their first line, the size of each, the most requests, the most seconds,
-- the number of answers in a lap, and then first lines, which take turns.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds, nanos; } moment;
  int clock_gettime(int clock, moment *now);
]])
local CLOCK_MONOTONIC = 1
local moment = ffi.new("moment")

local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanos) / 1e9
end

local file, bytes, count, seconds, lap
local lines, statuses = {}, {}
local sent, answered, is_checked = 0, 0, false
local started, started_cpu, first_lap_end, last_lap_start

function init(args)
  file = assert(io.open(args[1], "rb"))
  file:setvbuf("full", 65536)
  bytes, count, seconds, lap = tonumber(args[2]), tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  for place = 6, #args do
    lines[#lines + 1] = args[place] .. "\r\n"
  end
end

function request()
  if not is_checked then
    -- wrk parses the first request, and does not send it.
    is_checked = true
    return wrk.format()
  elseif sent == count then
    -- This leaves the connection idle.
    return ""
  elseif sent == 0 then
    started, started_cpu = now(), os.clock()
  end
  local rest = file:read(bytes)
  if not rest then
    file:seek("set")
    rest = file:read(bytes)
  end
  sent = sent + 1
  return lines[sent % #lines + 1] .. rest
end

local function finish(at)
  local counts = {}
  for status, times in pairs(statuses) do
    counts[#counts + 1] = string.format('"%d": %d', status, times)
  end
  local times = '"started": %f, "seconds": %f, "cpu_seconds": %f, "first_lap": %f, "last_lap": %f'
  local first_lap, last_lap = (first_lap_end or at) - started, at - (last_lap_start or started)
  times = times:format(started, at - started, os.clock() - started_cpu, first_lap, last_lap)
  print(string.format('{"statuses": {%s}, %s}', table.concat(counts, ", "), times))
  -- Stopping the thread would leave wrk asleep until its time is up.
  os.exit(0)
end

function response(status)
  local at = now()
  answered, statuses[status] = answered + 1, (statuses[status] or 0) + 1
  if answered == lap then
    first_lap_end = at
  elseif answered == count - lap then
    last_lap_start = at
  end
  if at - started >= seconds then
    count = sent
  end
  if answered == count then
    finish(at)
  end
end
