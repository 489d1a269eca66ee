-- A wrk script that sends the requests in a file, one after another, and prints a tally of the answers as JSON.
-- All requests are read before the clock starts, so each costs the same whatever it says.
-- Arguments: the file, the size in bytes that all its requests have, and the status that every answer should have.
-- Options follow as name=number:
--   until    print no tally: exit after that many answers, or with status 1 at the first wrong one
--   refusal  a second status that is in order, and is counted apart
--   pause    the mean of a random wait, in milliseconds, before each request on a connection

local requests = {}
local worker, right_status, awaited, refusal, pause

-- `done` runs in another Lua state, and can read only globals from this one. wrk 4.1 crashes if they are tables.
sent, refused, wrong, wrong_status = 0, 0, 0, 0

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
  local options = {}
  for place = 4, #args do
    local name, value = args[place]:match("(%a+)=(%d+)")
    options[name] = tonumber(value)
  end
  right_status, awaited, refusal = tonumber(args[3]), options["until"], options.refusal
  pause = options.pause
  if not pause then
    -- wrk looks for this function after `init`, and sets no timers without it.
    delay = nil
  end
end

function delay()
  return math.random(0, 2 * pause)
end

function request()
  sent = sent + 1
  return requests[(sent - 1) % #requests + 1]
end

function response(status)
  if status == refusal then
    refused = refused + 1
  elseif status ~= right_status then
    wrong, wrong_status = wrong + 1, status
  end
  if awaited then
    awaited = awaited - 1
    if wrong > 0 then
      io.stderr:write("a request was answered ", status)
      os.exit(1)
    elseif awaited == 0 then
      -- Stopping the thread would leave wrk asleep until its time is up.
      os.exit(0)
    end
  end
end

function done(summary, latency)
  local errors = summary.errors
  local tally = {
    sent = worker:get("sent"),
    answered = summary.requests,
    refused = worker:get("refused"),
    wrong = worker:get("wrong"),
    wrong_status = worker:get("wrong_status"),
    socket_errors = errors.connect + errors.read + errors.write + errors.timeout,
    micros = summary.duration,
    p50_micros = latency:percentile(50),
    p99_micros = latency:percentile(99),
  }
  local fields = {}
  for name, value in pairs(tally) do
    fields[#fields + 1] = string.format('"%s": %d', name, value)
  end
  print("{" .. table.concat(fields, ", ") .. "}")
end
