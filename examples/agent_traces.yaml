# Coding agents, replayed from Weka traces: four sessions at a time, one trace with two sub-agents.
server: { type: mock }
api:
  type: chat
  session_id_header_key: x-session-id # for a router with session affinity
data:
  type: weka_trace_replay
  weka_trace_replay:
    trace_files: [data/agents.jsonl]
    duplicate_sessions_target: 8 # each copy has its own text, after the opening
load:
  type: trace_session_replay
  stages: [{ concurrent_sessions: 4 }]
