# Sends the requests of a log at their recorded times. The log is made up, and has a short rush.
server:
  type: mock
  mock: { ttft: 0.05, token_gap: 0.01, capacity: 8 }
data: { type: requests, path: data/requests.jsonl }
load: { type: trace_replay }
thresholds: ["ttft.p90 < 300ms", "error_rate < 1%"]
