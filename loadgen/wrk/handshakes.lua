-- One request a connection, for wrk and wrk2. docs/reference/generators.md lists its lines.

local ffi = require("ffi")

ffi.cdef([[
typedef struct { long seconds; long nanoseconds; } tlslab_time;
int clock_gettime(int clock, tlslab_time *time);
]])

local MONOTONIC = 1
local TICK_S = 0.01
-- wrk scans its whole range for each value that a script reads. This many steps take seconds.
local MOST_STEPS = 4e9

wrk.headers["Connection"] = "close"

local time = ffi.new("tlslab_time")

local function now_s()
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

-- One write a line, since the threads share standard output.
local function say(format, ...)
  io.write(string.format("tlslab " .. format .. "\n", ...))
end

local line_buffered = false

-- Runs before each thread starts. A pipe would otherwise hold everything back until the end.
function setup()
  if not line_buffered then
    line_buffered = io.stdout:setvbuf("line")
  end
end

local responses, next_tick_s = 0, 0

function response()
  responses = responses + 1
  local at_s = now_s()
  if at_s >= next_tick_s then
    say("tick %d", responses)
    responses, next_tick_s = 0, at_s + TICK_S
  end
end

-- wrk: latency(i) is the i-th distinct value and its count.
local function counts_by_value(latency, add)
  local distinct = #latency
  if distinct * (latency.max - latency.min) <= MOST_STEPS then
    for i = 1, distinct do
      add(latency(i))
    end
  end
end

-- wrk2: latency[i] is the i-th smallest sample, so a count is the length of a run of equal ones.
local function counts_by_rank(latency, add)
  local total, first = #latency, 1
  while first <= total do
    local value, last, step = latency[first], first, 1
    while step >= 1 do
      if last + step <= total and latency[last + step] == value then
        last, step = last + step, step * 2
      else
        step = step / 2
      end
    end
    add(value, last - first + 1)
    first = last + 1
  end
end

function done(summary, latency)
  local counts = {}
  local read = getmetatable(latency).__call and counts_by_value or counts_by_rank
  read(latency, function(value, count)
    counts[#counts + 1] = string.format("[%.0f,%.0f]", value, count)
  end)
  local errors = {}
  for cause, count in pairs(summary.errors) do
    errors[#errors + 1] = string.format('"%s":%.0f', cause, count)
  end
  say(
    'result {"duration_us":%.0f,"requests":%.0f,"errors":{%s},"latency_us":[%s]}',
    summary.duration,
    summary.requests,
    table.concat(errors, ","),
    table.concat(counts, ",")
  )
end
