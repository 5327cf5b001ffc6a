# Users who talk for five turns: first four at a time, then three new ones every second.
server: { type: mock }
api:
  type: chat
  session_id_header_key: x-session-id # for a router with session affinity
data:
  type: conversation_replay
  conversation_replay:
    shared_system_prompt_len: 500
    turns_per_conversation: 5
    input_tokens_per_turn: 60
    output_tokens_per_turn: 12
    tool_call_latency_sec: 2
load:
  type: trace_session_replay
  think_time: { scale: 0.1 } # a tenth of each pause
  stages:
    - { concurrent_sessions: 4, num_sessions: 8 }
    - { session_rate: 3, duration: 2 }
thresholds: ["session_duration.p50 < 30s"]
