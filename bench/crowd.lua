-- A wrk script that stops sending at a count or a time, waits for every answer, and prints a tally as JSON. So the
-- tally can be checked against the stock exactly. It reads the file as it goes, and starts over at its end.
-- Arguments: a file of requests that lack their first line, the size of each, the most requests, the most seconds,
-- the number of answers in a lap, and then first lines, which take turns. Options come among those, as name=value:
--   batches        any value: also tally the status of each element of an answer
--   confirms       a file like the first. Each hold is confirmed with its next request, and only then counts.
--   confirm_bytes  the size of each of those
--   pause          the mean of a random wait, in milliseconds, before each request on a connection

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

local next_rest, next_confirm, confirm_start, count, seconds, lap
local lines, options, statuses, unpaid = {}, {}, {}, {}
local sent, answered, is_checked = 0, 0, false
local started, started_cpu, first_lap_end, last_lap_start

local function reader(path, bytes)
  local file = assert(io.open(path, "rb"))
  file:setvbuf("full", 65536)
  return function()
    local rest = file:read(bytes)
    if not rest then
      file:seek("set")
      rest = file:read(bytes)
    end
    return rest
  end
end

function init(args)
  next_rest = reader(args[1], tonumber(args[2]))
  count, seconds, lap = tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  for place = 6, #args do
    local name, value = args[place]:match("^([%l_]+)=(.*)")
    if name then
      options[name] = tonumber(value) or value
    else
      lines[#lines + 1] = args[place] .. "\r\n"
    end
  end
  if options.confirms then
    next_confirm, confirm_start = reader(options.confirms, options.confirm_bytes), lines[1]:match("%S+ %S+") .. "/"
  end
  if not options.pause then
    -- wrk looks for this function after `init`, and sets no timers without it.
    delay = nil
  end
end

function delay()
  return math.random(0, 2 * options.pause)
end

function request()
  if not is_checked then
    -- wrk parses the first request, and does not send it.
    is_checked = true
    return wrk.format()
  elseif unpaid[1] then
    return confirm_start .. table.remove(unpaid) .. "/confirm HTTP/1.1\r\n" .. next_confirm()
  elseif sent == count then
    -- This leaves the connection idle.
    return ""
  elseif sent == 0 then
    started, started_cpu = now(), os.clock()
  end
  sent = sent + 1
  return lines[sent % #lines + 1] .. next_rest()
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

local function tally(status)
  statuses[status] = (statuses[status] or 0) + 1
end

-- A plain search for a rare first character costs far less than parsing the JSON.
local function tally_elements(body)
  local _, last = body:find('{"status":', 1, true)
  while last do
    tally(tonumber(body:sub(last + 1, last + 3)) or 0)
    _, last = body:find('{"status":', last, true)
  end
end

function response(status, _, body)
  tally(status)
  if options.batches then
    tally_elements(body)
  elseif next_confirm and status == 201 then
    unpaid[#unpaid + 1] = body:match('"id":"([^"]+)"')
    return
  end
  local at = now()
  answered = answered + 1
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
