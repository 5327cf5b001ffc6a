import type { Result } from "../../../shared/protocol/calls.ts";
import type { Fingerprint } from "../../../shared/protocol/preparation.ts";
import { VERSION } from "../../../shared/version.ts";
import { SAME_VERSION } from "../../fleet/enlist.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { Member } from "../../fleet/member.ts";
import type { WorkloadState } from "../../results/workload_state.ts";

/** Says how an agent's tokenizer differs from the fleet's, or null if it does not. */
export function tokenizerDifference(
  theirs: Fingerprint | undefined,
  ours: Fingerprint,
): string | null {
  if (theirs?.sha256 !== ours.sha256) return "its tokenizer files differ from the fleet's";
  if (theirs.library !== ours.library) {
    return `its tokenizer library is ${theirs.library}, and the fleet's is ${ours.library}`;
  }
  if (theirs.probeIds.join() === ours.probeIds.join()) return null;
  return "it tokenizes the probe text differently from the fleet";
}

/** Keeps the agents whose fingerprint most share; in a tie, that of the coordinator's own version. */
export function agreeOnTokenizer(
  loaded: Map<Member, Result<"load">>,
  fleet: Fleet,
  state: WorkloadState,
): Result<"load"> {
  const votes = (members: Member[]): number =>
    members.length + (members.some(({ info }) => info.version === VERSION) ? 0.5 : 0);
  const [majority, ...others] = [
    ...Map.groupBy(loaded.keys(), (member) => JSON.stringify(loaded.get(member)?.fingerprint))
      .values(),
  ].sort((a, b) => votes(b) - votes(a));
  const agreed = majority ? loaded.get(majority[0]!)! : null;
  if (agreed === null) return null;
  for (const member of others.flat()) {
    const reason = tokenizerDifference(loaded.get(member)?.fingerprint, agreed.fingerprint);
    const message = `Refused agent ${member.id}: ${reason}. ${SAME_VERSION}`;
    state.warn({ code: "agent_refused", message });
    fleet.refuse(member, `it was refused, since ${reason}`);
  }
  return agreed;
}
