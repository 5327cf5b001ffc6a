# Tests the replicas behind a gateway, such as the nginx of data/gateway.conf.
server: { base_url: "http://127.0.0.1:8100" }
api:
  type: chat
  request_id_header: x-request-id # to find a request in the gateway's log
data: { type: random, input_distribution: 256, output_distribution: 32 }
load:
  type: poisson
  stages: [{ rate: 12, duration: 15 }]
report:
  group_by_header: x-upstream # the reply header that names the replica
thresholds: ["replica:* ttft.p90 < 250ms", "error_rate < 1%"]
