// What is wrong between the keys of stages whose unit is a session.
import { followsClock, isIdleStage, runsSessions, type Stage } from "./load_section.ts";
import { at, LIMITS, type Problems } from "./values/fields.ts";
import type { Plan } from "./written_plan.ts";

/** Each key of a stage of requests, and the key that does its job in a stage of sessions. */
const COUNTERPARTS = [
  ["rate", "session_rate"],
  ["end_rate", "end_session_rate"],
  ["concurrency_level", "concurrent_sessions"],
  ["num_requests", "num_sessions"],
] as const;

function* rateProblems(stage: Stage, rate: number, key: string): Problems {
  const { end_session_rate: endRate = rate, duration, num_sessions } = stage;
  if (isIdleStage(stage)) {
    if (duration === undefined) yield at(`${key}.duration`, "is required where session_rate is 0");
    if (num_sessions) yield at(`${key}.num_sessions`, "cannot begin at session_rate 0: remove it");
  } else if (duration === undefined) {
    if (endRate !== rate) yield at(`${key}.duration`, "is required for a ramp");
    else if ((num_sessions ?? 1) / rate > LIMITS.seconds) {
      yield at(`${key}.session_rate`, "would take over a year to begin the sessions: raise it");
    }
  } else if ((rate + endRate) / 2 * duration < 1 - 1e-12) {
    yield at(key, "would begin no session: session_rate times duration must be at least 1");
  } else if ((rate + endRate) / 2 * duration > LIMITS.requests) {
    yield at(key, `would begin over ${LIMITS.requests.toLocaleString("en-US")} sessions`);
  }
}

function* stageProblems(stage: Stage, key: string): Problems {
  const misplaced = COUNTERPARTS.filter(([name]) => stage[name] !== undefined);
  for (const [name, counterpart] of misplaced) {
    yield at(`${key}.${name}`, `counts requests: a stage of sessions takes ${counterpart}`);
  }
  if (misplaced.length > 0) return;
  if (stage.session_rate !== undefined) return yield* rateProblems(stage, stage.session_rate, key);
  if (stage.concurrent_sessions === undefined) {
    yield at(key, "needs concurrent_sessions or session_rate");
  } else if (stage.concurrent_sessions === 0 && (stage.num_sessions ?? 0) > LIMITS.concurrency) {
    yield at(`${key}.num_sessions`, "is too many to open at once: set concurrent_sessions");
  }
  for (const name of ["end_session_rate", "burstiness"] as const) {
    if (stage[name] !== undefined) yield at(`${key}.${name}`, "needs session_rate");
  }
}

/** It plays what is left of the corpus, since nothing else says how many sessions it has. */
export function takesTheRest({ num_sessions, duration, ...stage }: Stage): boolean {
  const isUnlimited = stage.concurrent_sessions === 0 && stage.session_rate === undefined;
  return num_sessions === undefined && (duration === undefined || isUnlimited);
}

export function* sessionProblems({ load }: Plan): Problems {
  for (const [index, stage] of load.stages.entries()) {
    const key = `load.stages.${index}`;
    if (runsSessions(load)) {
      yield* stageProblems(stage, key);
      const isFollowed = followsClock(load) && index < load.stages.length - 1;
      if (!isFollowed || stage.duration !== undefined) continue;
      yield at(
        key,
        "needs a duration, since with load.drain false the next stage follows on the clock",
      );
      continue;
    }
    const needs = "needs load.type trace_session_replay";
    for (const [counterpart, name] of [...COUNTERPARTS, ["duration", "timeout"] as const]) {
      if (stage[name] !== undefined) {
        yield at(`${key}.${name}`, `${needs}: set that, or use ${counterpart}`);
      }
    }
  }
}
