# A broker, agents and a coordinator that runs plan.yaml against the simulator.
# docs/deployment.md has the commands.
name: tokenfleet

x-tokenfleet: &tokenfleet
  image: tokenfleet:0.2.0
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  broker:
    image: nats:2.15.3-alpine
    user: "1000:1000"
    read_only: true
    cap_drop: [ALL]
    command: [nats-server, --config, /etc/nats/broker.conf]
    volumes: ["../nats/broker.conf:/etc/nats/broker.conf:ro"]
    environment:
      TOKENFLEET_COORDINATOR_PASSWORD: ${COORDINATOR_PASSWORD:?put one in .env}
      TOKENFLEET_AGENT_PASSWORD: ${AGENT_PASSWORD:?put one in .env}

  simulator:
    <<: *tokenfleet
    command: [simulator, --host, 0.0.0.0, --port, "8000"]
    healthcheck:
      test:
        - CMD
        - node
        - --eval
        - 'fetch("http://127.0.0.1:8000/health").then(({ ok }) => process.exit(ok ? 0 : 1))'
      interval: 5s
      start_period: 60s

  agent:
    <<: *tokenfleet
    command: [agent, --health, "9090"]
    deploy:
      replicas: ${AGENTS:-2}
    depends_on: [broker]
    stop_grace_period: 30s
    environment:
      TOKENFLEET_NATS_URL: ws://broker:8080
      TOKENFLEET_NATS_USER: agent
      TOKENFLEET_NATS_PASSWORD: ${AGENT_PASSWORD}
      TOKENFLEET_ALLOW_TARGET: ${SERVER_URL:-http://simulator:8000}
    healthcheck:
      test:
        - CMD
        - node
        - --eval
        - 'fetch("http://127.0.0.1:9090/healthz").then(({ ok }) => process.exit(ok ? 0 : 1))'
      interval: 5s
      start_period: 60s

  coordinator:
    <<: *tokenfleet
    command: [/etc/tokenfleet/plan.yaml, --agents, "${AGENTS:-2}"]
    depends_on:
      agent: { condition: service_healthy }
      simulator: { condition: service_healthy }
    stop_grace_period: 30s
    volumes:
      - ${PLAN:-./plan.yaml}:/etc/tokenfleet/plan.yaml:ro
      - reports:/work
    environment:
      SERVER_URL: ${SERVER_URL:-http://simulator:8000}
      TOKENFLEET_NATS_URL: ws://broker:8080
      TOKENFLEET_NATS_USER: coordinator
      TOKENFLEET_NATS_PASSWORD: ${COORDINATOR_PASSWORD}
      # Tokenizers are cached here.
      HOME: /tmp

volumes:
  reports: {}
