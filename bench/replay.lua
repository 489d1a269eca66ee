-- A wrk script that sends the requests in a file, one after another, and prints the answers' tally as JSON.
-- All requests are read before the clock starts, so each costs the same whatever it says.
-- Arguments: the file, and the size in bytes that all its requests have.

local requests = {}
local worker

function setup(thread)
  assert(worker == nil, "use one thread: wrk would start the first while the second still reads its requests")
  worker = thread
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for text in file:lines(tonumber(args[2])) do
    requests[#requests + 1] = text
  end
  file:close()
  -- Global, since `done` runs in another Lua state and can read only globals from this one.
  tally = { sent = 0, statuses = {} }
end

function request()
  tally.sent = tally.sent + 1
  return requests[(tally.sent - 1) % #requests + 1]
end

function response(status)
  tally.statuses[status] = (tally.statuses[status] or 0) + 1
end

function done(summary, latency)
  local counted, statuses, errors = worker:get("tally"), {}, summary.errors
  for status, count in pairs(counted.statuses) do
    statuses[#statuses + 1] = string.format('"%d": %d', status, count)
  end
  print(string.format(
    '{"sent": %d, "statuses": {%s}, "socket_errors": %d, "micros": %d, "p50_micros": %d, "p99_micros": %d}',
    counted.sent, table.concat(statuses, ", "), errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)
  ))
end
