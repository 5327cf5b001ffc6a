# Which of two simulated deployments serves 50 requests a second for less?
label: small or large
server: { type: mock, mock: { ttft: 0.1, token_gap: 0.03 } }
data: { type: random, input_distribution: 200, output_distribution: 8 }
load:
  type: concurrent
  interval: 0
  stages:
    - { concurrency_level: 4, duration: 4 }
    - { concurrency_level: 8, duration: 5 }
report: { target_rate: 50 }
experiment:
  repeats: 3
  variants:
    small: { server.mock.capacity: 2, report.gpus: 1, report.hourly_price: 2 }
    large: { server.mock.capacity: 3, report.gpus: 2, report.hourly_price: 4 }
