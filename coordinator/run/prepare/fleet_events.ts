import { AWAY_MS } from "../../../shared/protocol/lease.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { Member } from "../../fleet/member.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { RunState } from "../../results/run_state.ts";

/** Even a large tokenizer loads sooner than this on a machine that is not overloaded. */
const SLOW_LOAD_MS = 15_000;

/** Tells the user which agents went, whom the run is waiting for, and what can be done about it. */
export function recordFleetEvents(fleet: Fleet, state: RunState): void {
  const told = new WeakSet<Member>();
  let hasToldOfCount = false;
  fleet.observers.add({
    onNotice({ id }, notice): void {
      if (notice.type !== "slow_count" || hasToldOfCount) return;
      hasToldOfCount = true;
      state.event(
        "tokenize_slow",
        `The server is slow to answer ${notice.path}, and each call is given ` +
          `${formatNumber(notice.timeoutMs / 1000)} s. To go on without its counts, press Ctrl-C ` +
          "and add --tokenizer.align off.",
        id,
      );
    },
    onOutage(news): void {
      if (news.type === "began") {
        state.event(
          "outage",
          "No agent can be heard, and each stops its load when its lease runs out. Waiting up to " +
            `${formatNumber(news.waitMs / 1000)} s (fleet.outage_seconds); Ctrl-C ends the wait.`,
        );
      } else {
        const seconds = formatNumber(Math.round(news.silenceMs / 100) / 10);
        state.event("outage_over", `The fleet is back in touch after ${seconds} s.`);
      }
    },
    onGone({ id, region, state: how }, reason): void {
      const what = how === "lost" ? "was lost" : "left";
      state.event(`agent_${how}`, `Agent ${id} (${region}) ${what}: ${reason}.`, id);
      const waitMs = fleet.desertedAt - fleet.clock.now();
      if (waitMs <= 0 || waitMs === Infinity) return;
      state.event(
        "fleet_empty",
        `No agent is left. Waiting up to ${formatNumber(Math.round(waitMs / 1000))} s for one to ` +
          "join; Ctrl-C ends the wait.",
      );
    },
    onTick(now): void {
      for (const member of fleet.members) {
        if (!member.away || member.isGone || now - member.link.heardAt < SLOW_LOAD_MS) continue;
        if (told.has(member)) continue;
        told.add(member);
        state.event(
          "agent_silent",
          `Agent ${member.id} has been silent for ${SLOW_LOAD_MS / 1000} s while loading its ` +
            `tokenizer, and is given ${AWAY_MS / 1000} s. If it was killed, as for lack of ` +
            "memory, press Ctrl-C and run fewer agents on its host.",
          member.id,
        );
      }
    },
  });
}
