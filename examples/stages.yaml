# Evenly spaced requests: a warm-up that stays out of the summary, a plateau, then a ramp.
# It runs against the simulator. For your own server, add --url http://HOST:8000.
server: { type: mock }
data: { type: random, input_distribution: 512, output_distribution: 32 }
load:
  type: constant
  stages:
    - { rate: 4, duration: 1, warmup: true }
    - { rate: 10, duration: 5 }
    - { rate: 10, end_rate: 50, duration: 10 }
