import { RunError } from "../../../shared/errors.ts";
import { SAME_VERSION } from "../../fleet/enlist.ts";
import type { Member } from "../../fleet/member.ts";
import { Recruiter } from "../../fleet/recruiter.ts";
import type { AgentRecord } from "../../results/record.ts";
import type { RunState } from "../../results/run_state.ts";
import { tokenizerDifference } from "./fingerprints.ts";
import type { PreparedRun } from "./prepare_run.ts";

/** From now on, agents that appear are prepared as the others were, and fill vacant places. */
export function admitJoiners({ fleet, texts, workloads }: PreparedRun, state: RunState): void {
  const readiness = new WeakMap<Member, AgentRecord["readiness"]>();
  async function prepare(joiner: Member): Promise<void> {
    for (const { workload, inputs, servers } of workloads) {
      await joiner.call("configure", servers.configuration(joiner, inputs.tls), { workload });
    }
    for (const { workload, servers, state: { findings } } of workloads) {
      const loaded = (await texts.share(workload, [joiner])).get(joiner);
      const agreed = findings.tokenizer?.fingerprint;
      // An agent that has left loaded nothing, which is no mismatch. The next call throws for it.
      const difference = agreed && !joiner.isGone &&
        tokenizerDifference(loaded?.fingerprint, agreed);
      if (difference) throw new RunError(`It was refused, since ${difference}. ${SAME_VERSION}`);
      const ready = await joiner.call("ready", servers.readiness(joiner, true), { workload });
      readiness.set(joiner, ready);
    }
    await Promise.all(
      workloads.map(({ workload }) => joiner.call("connect_ahead", 1, { workload })),
    );
  }
  fleet.observers.add({
    onJoined(joiner): void {
      const { id, region, predecessor } = joiner;
      state.enrol([joiner]);
      state.setReadiness(joiner, readiness.get(joiner)!);
      state.event(
        "agent_joined",
        `Agent ${id} (${region}) took the place of ${predecessor!.id}.`,
        id,
      );
    },
  });
  new Recruiter(fleet, {
    prepare,
    equip: (joiner) => Promise.all(workloads.map(({ keeper }) => keeper?.equip(joiner))).then(),
    onStandby: ({ id, region }) =>
      state.event("agent_standby", `Agent ${id} (${region}) is ready to take a vacant place.`, id),
    onRefused: (message) => state.warn({ code: "agent_refused", message }),
  });
}
