# Prompts that a prefix cache could hold 60% of. Run it with --url to see what your server's does.
server: { type: mock }
data:
  type: random
  input_distribution: { type: uniform, min: 400, max: 2000 }
  output_distribution: 16
  prefix_hit_rate: 0.6
load:
  stages:
    - { rate: 20, duration: 1, warmup: true }
    - { rate: 20, duration: 5 }
