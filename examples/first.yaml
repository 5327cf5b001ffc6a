# A first plan: one rate that the server can take, and one that is too much for it.
server:
  type: mock # the built-in simulator; --url replaces it with your server
  mock: { ttft: 0.04, token_gap: 0.01, capacity: 8 }
data:
  type: random
  input_distribution: 256 # tokens in each prompt
  output_distribution: 32 # tokens in each reply
load:
  stages:
    - { rate: 10, duration: 12 } # requests a second, and seconds
    - { rate: 30, duration: 12 }
report:
  goodput: { constraints: { ttft: 0.5 } }
thresholds: ["ttft.p99 < 2s", "error_rate < 1%"]
