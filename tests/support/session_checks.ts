import assert from "node:assert/strict";
import type { Results, StageRecord } from "../../coordinator/results/record.ts";
import { sumOf } from "../../shared/collections.ts";
import type { Random } from "../../shared/load/random.ts";
import { arrivalsIn } from "../../shared/load/schedule.ts";
import type { StageShape } from "../../shared/load/stage.ts";
import { type Fates, sumRequests } from "../../shared/metrics/request_counts.ts";
import type { Arrival } from "./stand_ins/arrival.ts";
import { bySession, type Graph, judgeSession, sessionStage } from "./stand_ins/virtual_sessions.ts";

// Stages of sessions for the seeded fleets, and what must be true of their counts.

export function someSessionStage(random: Random, isOnClock: boolean): StageShape {
  const [concurrent_sessions, num_sessions] = [1 + random.below(6), 5 + random.below(25)];
  const [session_rate, duration] = [2 + random.below(8), 1 + random.below(4)];
  const timed = [
    { concurrent_sessions, duration },
    { concurrent_sessions, num_sessions, duration },
    { session_rate, duration, burstiness: 1 },
    { session_rate, end_session_rate: 1, concurrent_sessions, duration },
  ];
  const counted = [
    { concurrent_sessions, num_sessions },
    { concurrent_sessions: 0, num_sessions },
    { concurrent_sessions, num_sessions, timeout: duration },
    { session_rate, num_sessions },
    { session_rate, concurrent_sessions, num_sessions },
  ];
  const stages = isOnClock ? timed : [...timed, ...counted];
  return sessionStage(stages[random.below(stages.length)]!);
}

function assertAddUp({ planned, succeeded, failed, cancelled, unsent, lost }: Fates) {
  assert.equal(succeeded + failed + cancelled + unsent + lost, planned);
  assert.ok(unsent >= 0 && lost >= 0);
}

/** `isKnown` is false where an agent went missing, which may have sent more than it reported. */
function checkPart(graphs: readonly Graph[], part: Results, seen: Arrival[], isKnown: boolean) {
  const { requests, requests: { sessions }, tally: { counters } } = part;
  const judged = bySession(seen).map((calls) => judgeSession(graphs, calls));
  const assertCount = (counted: number, all: { outcome: string | null }[], outcome: string) => {
    const atServer = all.filter((one) => one.outcome === outcome).length;
    assert.ok(
      isKnown ? counted === atServer : counted <= atServer,
      `${counted} of ${atServer} ${outcome}`,
    );
  };
  if (sessions === undefined) return assert.equal(seen.length, 0);
  [requests, sessions].forEach(assertAddUp);
  for (const outcome of ["succeeded", "failed"] as const) {
    assertCount(sessions[outcome], judged, outcome);
    assertCount(requests[outcome], seen, outcome);
  }
  if (!isKnown) return;
  assert.equal(requests.planned - requests.unsent, seen.length);
  assert.equal(counters.calls_skipped, sumOf(judged, ({ skipped }) => skipped));
  // One may be cancelled in the pause before its first call.
  assert.ok(judged.length <= sessions.planned - sessions.unsent);
  assert.equal(sessions.lost + requests.lost, 0);
}

/** Holds a stage's counts, and each region's and workload's, against what the server saw. */
export function checkSessions(
  graphs: readonly Graph[],
  stage: StageRecord,
  seen: Arrival[],
  regionOf: (agent: string) => string,
  isUntroubled: boolean,
) {
  const { shape, requests, stopped, uncounted } = stage;
  const isKnown = !uncounted && requests.sessions!.lost === 0;
  checkPart(graphs, stage, seen, isKnown);
  assert.deepEqual(sumRequests([...stage.regions.values()]), requests);
  for (const [name, region] of stage.regions) {
    checkPart(graphs, region, seen.filter(({ agent }) => regionOf(agent) === name), isKnown);
  }
  if (stage.workloads) assert.deepEqual(sumRequests([...stage.workloads.values()]), requests);
  for (const [name, part] of stage.workloads ?? []) {
    checkPart(graphs, part, seen.filter(({ workload }) => workload === name), isKnown);
  }
  assert.ok(shape.kind === "rate" || shape.kind === "concurrent");
  const { planned, succeeded, failed } = requests.sessions!;
  const size = shape.kind === "rate" ? arrivalsIn(shape) : shape.num_requests ?? Infinity;
  const isTimedLoop = shape.kind === "concurrent" && shape.duration !== null;
  assert.ok(isTimedLoop || stopped ? planned <= size : planned === size, `${planned} of ${size}`);
  const { timed, timeout, most_open } = shape.sessions!;
  if (!isUntroubled) return;
  if (!timed && timeout === null) assert.equal(succeeded + failed, size);
  // Each workload of a mix is allowed one.
  const level = shape.kind === "concurrent" ? shape.concurrency : most_open ?? Infinity;
  const spans = bySession(seen).map((calls) => (
    { from: calls[0]!.at, to: Math.max(...calls.map(({ endedAt }) => endedAt!)) }
  ));
  for (const { from: now } of spans) {
    const open = spans.filter(({ from, to }) => from <= now && now < to).length;
    assert.ok(open <= Math.max(level, stage.workloads?.size ?? 0), "the level was exceeded");
  }
}
