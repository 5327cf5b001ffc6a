# An agent's OpenTelemetry trace: a plan, two calls at once, and a summary that waits for both.
# Each prompt holds the live replies to the calls before it. See docs/recorded-sessions.md.
server:
  type: mock
api:
  type: chat
data:
  type: otel_trace_replay
  otel_trace_replay:
    trace_files: [data/otel_trace.json]
    duplicate_sessions_target: 2
load:
  type: trace_session_replay
  stages:
    - concurrent_sessions: 2
