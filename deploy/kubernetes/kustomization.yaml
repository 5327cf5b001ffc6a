# A broker, agents and a Job that runs plan.yaml. docs/deployment.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tokenfleet
resources: [namespace.yaml, ../nats, broker.yaml, agents.yaml, coordinator.yaml]

images:
  - name: tokenfleet
    newName: registry.example.com/tokenfleet
    newTag: 0.2.0

# Keep this equal to fleet.agents in plan.yaml.
replicas:
  - name: agent
    count: 4

configMapGenerator:
  - name: settings
    literals:
      # The origin of the server under test, which is all that agents may send to.
      - SERVER_URL=http://llm.default.svc:8000
  - name: plan
    files: [plan.yaml]

secretGenerator:
  # COORDINATOR_PASSWORD, AGENT_PASSWORD, and any keys that the plan or its storage needs.
  - name: secrets
    envs: [secrets.env]
