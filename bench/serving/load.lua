-- For wrk. Posts the body that a file holds, again and again. Its arguments are the file and the length of the JSON.
function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  wrk.method, wrk.body = "POST", file:read("*a")
  wrk.headers["Inference-Header-Content-Length"] = arguments[2]
  file:close()
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\n{"per_second": %f, "median_ms": %f, "failed": %d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
