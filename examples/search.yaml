# Finds the highest rate at which the thresholds hold.
# The simulated server takes 8 requests at a time for 0.2 s each: at most 40 a second.
server:
  type: mock
  mock: { ttft: 0.05, token_gap: 0.01, capacity: 8 }
data: { type: random, input_distribution: 128, output_distribution: 16 }
load:
  search: { min_rate: 12, max_rate: 200, stage_duration: 5, tolerance: 0.05 }
thresholds: ["ttft.p99 < 200ms", "error_rate < 1%"]
