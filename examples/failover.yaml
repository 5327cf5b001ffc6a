# A failover drill: take eu's endpoint down during the run, and its load moves to us and back.
# It needs US_URL, EU_URL and AP_URL. See docs/guides/drill.md.
data: { type: random, input_distribution: 128, output_distribution: 16 }
load:
  type: constant
  # An endpoint that hangs fails only when its requests time out.
  request_timeout: 5
  stages:
    - { rate: 30, duration: 25 }
fleet:
  agents: 3
  regions:
    # A region may also have its own api_key and model_name.
    us: { base_url: "${US_URL}" }
    eu: { base_url: "${EU_URL}", fallback_url: "${US_URL}" }
    ap: { base_url: "${AP_URL}" }
thresholds:
  - region:us ttft.p90 < 2s
  - region:us error_rate < 1%
  - region:ap error_rate < 1%
  - region:eu error_rate < 15%
