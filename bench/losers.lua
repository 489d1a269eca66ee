-- A wrk script in which a shop asks for buyers who never come twice, many to a write, and all must be refused.
-- It exits after enough answers, or with status 1 at the first wrong one.
-- Arguments: a file with the shop's key, the buyers' prefix, and the number of answers.

local DEPTH = 32
local BODY = '{"lines":[{"item":"hot"}],"buyer":"%s-%012d"}'
local head, prefix, awaited
local buyers = 0

function init(args)
  local file = assert(io.open(args[1]))
  local headers = { Authorization = "Bearer " .. file:read("*l"), ["Content-Type"] = "application/json" }
  file:close()
  prefix, awaited = args[2], tonumber(args[3])
  local body = BODY:format(prefix, 0)
  head = wrk.format("POST", nil, headers, body):sub(1, -#body - 1)
end

function request()
  local requests = {}
  for place = 1, DEPTH do
    requests[place] = head .. BODY:format(prefix, buyers + place)
  end
  buyers = buyers + DEPTH
  return table.concat(requests)
end

function response(status)
  awaited = awaited - 1
  if status ~= 409 then
    io.stderr:write("a request was answered ", status)
    os.exit(1)
  elseif awaited == 0 then
    print("all refused")
    os.exit(0)
  end
end
