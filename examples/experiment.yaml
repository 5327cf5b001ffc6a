# An experiment with a matrix: two simulated deployments, each at two reply lengths.
label: small or large
server: { type: mock, mock: { ttft: 0.05, token_gap: 0.005 } }
data: { type: random, input_distribution: 200 }
load:
  type: concurrent
  interval: 0
  stages:
    - { concurrency_level: 2, duration: 3 }
    - { concurrency_level: 8, duration: 3 }
    - { concurrency_level: 16, duration: 3 }
report: { target_rate: 100 }
experiment:
  repeats: 3
  matrix:
    data.output_distribution: [16, 48]
  variants:
    small: { server.mock.capacity: 4, report.gpus: 1, report.hourly_price: 2 }
    large: { server.mock.capacity: 6, report.gpus: 2, report.hourly_price: 4 }
