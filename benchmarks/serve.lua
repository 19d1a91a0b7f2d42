-- For serve.py. Thread N posts FOLDER/N.body, and saves each distinct answer as FOLDER/N.answer.K.
local threads = {}

function setup(thread)
  thread:set("number", #threads)
  table.insert(threads, thread)
end

function init(arguments)
  prefix, seen, distinct = arguments[1] .. "/" .. number, {}, 0
  ok, refused, other = 0, 0, 0
  wrk.method, wrk.body = "POST", io.open(prefix .. ".body", "rb"):read("*a")
  local pause = tonumber(arguments[2])
  if pause > 0 then
    delay = function() return math.random(0, 2 * pause) end
  end
end

function response(status, _, body)
  if status == 503 then
    refused = refused + 1
  elseif status ~= 200 then
    other = other + 1
  else
    ok = ok + 1
    if not seen[body] then
      seen[body], distinct = true, distinct + 1
      local file = io.open(prefix .. ".answer." .. distinct, "wb")
      file:write(body)
      file:close()
    end
  end
end

function done(summary, latency)
  local function total(name)
    local sum = 0
    for _, thread in ipairs(threads) do sum = sum + thread:get(name) end
    return sum
  end
  local errors = summary.errors
  print(string.format(
    '{"seconds": %f, "ok": %d, "refused": %d, "other": %d, "timeouts": %d, "dropped": %d, "longest": %f}',
    summary.duration / 1e6, total("ok"), total("refused"), total("other"), errors.timeout,
    errors.connect + errors.read + errors.write, latency.max / 1e6))
end
