# Finds how many users the server takes within a threshold, and sizes it for 190 requests a second.
# This server's limit is 8 at a time for 0.2 s each: 40 requests a second.
server:
  type: mock
  mock: { ttft: 0.05, token_gap: 0.01, capacity: 8 }
data: { type: random, input_distribution: 128, output_distribution: 16 }
load:
  interval: 0
  search: { over: concurrency_level, min: 4, max: 64, stage_duration: 2, tolerance: 0.25 }
thresholds: ["ttft.p90 < 100ms", "error_rate < 5%"]
report: { gpus: 2, hourly_price: 7.5, target_rate: 190 }
