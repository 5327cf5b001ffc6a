# Two tenants on one server: what do the long prompts do to chat's p99 as the load rises?
# It runs against the built-in simulator. For your own server, add --url http://HOST:8000.
server: { type: mock, mock: { capacity: 8 } }
api: { type: chat }
workloads:
  - name: chat
    share: 7
    data: { type: random, input_distribution: 200, output_distribution: 20 }
  - name: rag
    share: 3
    data: { type: random, input_distribution: 3000, output_distribution: 100 }
    goodput: { constraints: { ttft: 2 } }
load:
  type: poisson
  stages:
    - { rate: 15, duration: 10 }
    - { rate: 30, duration: 10 }
report:
  goodput: { constraints: { ttft: 0.5 } }
thresholds:
  - workload:chat ttft.p99 < 3s
  - workload:* error_rate < 5%
