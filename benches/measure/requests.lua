-- Has wrk send the requests of a file in turn. Arguments: the file, and a pause in milliseconds.
-- Each request ends with a NUL. Its ######## becomes a number that no earlier request had.
-- luacheck: globals init request delay done

local requests, sent = {}, 0
local serial = os.time() % 100 * 900000 + 10000000

function init(arguments)
  for text in assert(io.open(arguments[1], "rb")):read("*a"):gmatch("%Z+") do
    requests[#requests + 1] = { text:match("^(.*)########(.*)$") }
    requests[#requests][1] = requests[#requests][1] or text
  end
  local pause = tonumber(arguments[2])
  if pause > 0 then
    function delay() return pause end
  end
end

function request()
  sent = sent + 1
  local parts = requests[sent % #requests + 1]
  return parts[2] and parts[1] .. (serial + sent) .. parts[2] or parts[1]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, failed)
end
