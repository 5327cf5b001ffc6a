import { apportion } from "../../../shared/load/apportion.ts";
import { unlessGone, withEach } from "../../fleet/calling.ts";
import { contributions } from "../../fleet/dealing.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { Member } from "../../fleet/member.ts";
import type { Shares } from "../../fleet/shares.ts";

/**
 * Gives each conversation to one agent. Those of a departed agent end, and its heirs start new ones
 * in their place, as does a joiner with those that it takes from them.
 */
export async function dealConversations(
  count: number,
  fleet: Fleet,
  shares: Shares,
  onError: (error: unknown) => void,
  workload?: string,
): Promise<void> {
  const members = fleet.active;
  const undealt = Array.from({ length: count }, (_, id) => id);
  const parts = shares.conversationsOf(count, members);
  const hands = new Map(members.map((member, at) => [member, undealt.splice(0, parts[at])]));
  shares.conversations = hands;
  function give(member: Member, ids: number[]): void {
    hands.set(member, hands.get(member)!.concat(ids));
    unlessGone(member.call("adopt_conversations", { ids, fresh: true }, { workload })).catch(
      onError,
    );
  }
  function passOn(member: Member): void {
    const heirs = shares.heirsOf(member);
    const left = hands.get(member) ?? [];
    apportion(left.length, heirs.map(({ weight }) => weight)).forEach((part, at) => {
      if (part > 0) give(heirs[at]!, left.splice(0, part));
    });
  }
  function welcome(joiner: Member): void {
    hands.set(joiner, []);
    fleet.members.filter(({ state }) => state !== "active").forEach(passOn);
    const peers = shares.heirsOf(joiner).filter((peer) => peer !== joiner);
    const holdings = peers.map((peer) => ({ weight: peer.weight, held: hands.get(peer)!.length }));
    const own = { weight: joiner.weight, held: hands.get(joiner)!.length };
    contributions(own, holdings).forEach((part, at) => {
      if (part === 0) return;
      // The last that it was given, which are the youngest.
      const ids = hands.get(peers[at]!)!.splice(-part);
      unlessGone(peers[at]!.call("drop_conversations", ids, { workload })).catch(onError);
      give(joiner, ids);
    });
  }
  fleet.observers.add({
    onNotice: (member, { type }) => void (type === "leaving" && passOn(member)),
    onGone: passOn,
    onJoined: welcome,
  });
  await withEach(
    members,
    (member) =>
      member.call("adopt_conversations", { ids: hands.get(member)!, fresh: false }, { workload }),
  );
}
