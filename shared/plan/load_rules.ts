// What is wrong between the keys of a plan's load.
import { at, LIMITS, type Problems } from "./values/fields.ts";
import { followsClock, isIdleStage, type Load, runsSessions, type Stage } from "./load_section.ts";
import { parseThreshold } from "./values/threshold.ts";
import { generates } from "./values/apis.ts";
import { isLevel, rangeOf, SEARCH_KEYS, SEARCHED_LOADS } from "./values/search.ts";
import type { Plan } from "./written_plan.ts";

function* closedStageProblems(stage: Stage, key: string): Problems {
  if (stage.concurrency_level === undefined) {
    yield at(`${key}.concurrency_level`, `is required${stage.rate === 0 ? ": 0 is idle" : ""}`);
  }
  if (stage.concurrency_level === 0 && stage.num_requests) {
    yield at(`${key}.num_requests`, "cannot be sent at concurrency_level 0: give only a duration");
  }
  if (!stage.num_requests && !stage.duration) yield at(key, "needs num_requests or duration");
  for (const name of ["rate", "end_rate", "burstiness"] as const) {
    if (stage[name] === undefined) continue;
    yield at(`${key}.${name}`, "does not go with load.type concurrent: remove it, or use poisson");
  }
}

function* rateStageProblems(stage: Stage, key: string, type: Load["type"]): Problems {
  // The rules of sessions name the cause.
  if ((stage.concurrent_sessions ?? stage.session_rate) !== undefined) return;
  const closed = (["concurrency_level", "num_requests"] as const).find((name) => name in stage);
  if (closed) {
    yield at(`${key}.${closed}`, `needs load.type concurrent; ${type} takes rate and duration`);
    return;
  }
  if (stage.rate === undefined) yield at(`${key}.rate`, "is required");
  if (stage.duration === undefined) yield at(`${key}.duration`, "is required");
  if (stage.burstiness !== undefined && type !== "poisson") {
    yield at(`${key}.burstiness`, "needs load.type poisson: constant arrivals are evenly spaced");
  }
  if (stage.rate === undefined || stage.duration === undefined || isIdleStage(stage)) return;
  const requests = (stage.rate + (stage.end_rate ?? stage.rate)) / 2 * stage.duration;
  if (requests < 1 - 1e-12) {
    yield at(key, "would send no request: rate times duration must be at least 1");
  } else if (requests > LIMITS.requests) {
    yield at(key, `would send over ${LIMITS.requests.toLocaleString("en-US")} requests`);
  }
}

/** Each key of a stage of requests, and the key that does its job in a stage of sessions. */
const COUNTERPARTS = [
  ["rate", "session_rate"],
  ["end_rate", "end_session_rate"],
  ["concurrency_level", "concurrent_sessions"],
  ["num_requests", "num_sessions"],
] as const;

function* sessionRateProblems(stage: Stage, rate: number, key: string): Problems {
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

function* sessionStageProblems(stage: Stage, key: string): Problems {
  const misplaced = COUNTERPARTS.filter(([name]) => stage[name] !== undefined);
  for (const [name, counterpart] of misplaced) {
    yield at(`${key}.${name}`, `counts requests: a stage of sessions takes ${counterpart}`);
  }
  if (misplaced.length > 0) return;
  if (stage.session_rate !== undefined) {
    return yield* sessionRateProblems(stage, stage.session_rate, key);
  }
  if (stage.concurrent_sessions === undefined) {
    yield at(key, "needs concurrent_sessions or session_rate");
  } else if (stage.concurrent_sessions === 0 && (stage.num_sessions ?? 0) > LIMITS.concurrency) {
    yield at(`${key}.num_sessions`, "is too many to open at once: set concurrent_sessions");
  }
  for (const name of ["end_session_rate", "burstiness"] as const) {
    if (stage[name] !== undefined) yield at(`${key}.${name}`, "needs session_rate");
  }
}

function* sessionProblems({ load }: Plan): Problems {
  for (const [index, stage] of load.stages.entries()) {
    const key = `load.stages.${index}`;
    if (runsSessions(load)) {
      yield* sessionStageProblems(stage, key);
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

function* stageProblems({ load }: Plan): Problems {
  if (load.type === "batch") {
    if (load.stages.length > 0) yield at("load.stages", "does not go with a batch: remove it");
    return;
  }
  if (load.stages.length === 0 && !load.sweep && !load.search && load.type !== "trace_replay") {
    const example = runsSessions(load)
      ? "{concurrent_sessions: 8}"
      : load.type === "concurrent"
      ? "{concurrency_level: 8, num_requests: 100}"
      : "{rate: 10, duration: 60}";
    yield at("load.stages", `needs at least one stage, such as [${example}]`);
  }
  if (load.stages.length > 0 && load.stages.every((stage) => stage.warmup)) {
    yield at("load.stages", "holds only warm-ups: add a stage to measure");
  } else if (load.stages.length > 0 && load.stages.every((it) => it.warmup || isIdleStage(it))) {
    const level = runsSessions(load)
      ? "session_rate"
      : load.type === "concurrent"
      ? "concurrency_level"
      : "rate";
    yield at(
      `load.stages.${load.stages.findIndex((it) => !it.warmup)}.${level}`,
      "must be above 0, unless another stage has load to measure",
    );
  }
  if (runsSessions(load)) return;
  for (const [index, stage] of load.stages.entries()) {
    const key = `load.stages.${index}`;
    yield* load.type === "concurrent"
      ? closedStageProblems(stage, key)
      : rateStageProblems(stage, key, load.type);
  }
}

function* shareProblems({ load, fleet: { regions } }: Plan): Problems {
  for (const [index, { shares }] of load.stages.entries()) {
    if (shares === undefined) continue;
    const path = ["load", "stages", index, "shares"];
    if (!regions) {
      yield { path, message: "needs fleet.regions: list the regions there, as {us: {}, eu: {}}" };
      return;
    }
    const message = `is not in fleet.regions: use ${Object.keys(regions).join(", ")}, or add it`;
    for (const name of Object.keys(shares)) {
      if (!Object.hasOwn(regions, name)) yield { path: [...path, name], message };
    }
    if (Object.values(shares).some((share) => share > 0)) continue;
    yield { path, message: "adds up to 0: give a region a share, or drop it from an idle stage" };
  }
}

function* searchProblems({ load, thresholds }: Plan): Problems {
  if (!load.search) return;
  const { over, min, max, minKey, maxKey } = rangeOf(load.search);
  if (!SEARCHED_LOADS[over].includes(load.type)) {
    const others = SEARCH_KEYS.filter((key) => SEARCHED_LOADS[key].includes(load.type));
    const orElse = others.length > 0 ? `, or load.search.over ${others.join(" or ")}` : "";
    yield at("load.search", `needs load.type ${SEARCHED_LOADS[over].join(" or ")}${orElse}`);
  } else if (load.stages.length > 0) {
    yield at("load.search", "takes the place of load.stages: keep one of them");
  }
  if (load.sweep) yield at("load.search", "cannot go with load.sweep");
  if (thresholds.length === 0) {
    yield at("load.search", 'needs thresholds to meet, such as thresholds: ["ttft.p99 < 500ms"]');
  }
  if (min >= max) yield at(minKey, `must be below ${maxKey.split(".").at(-1)} (${max})`);
  if (!isLevel(over) && min * load.search.stage_duration < 1 - 1e-12) {
    yield at(
      minKey,
      `would ${
        over === "rate" ? "send no request" : "begin no session"
      }: raise it, or stage_duration`,
    );
  }
  for (const [key, value] of isLevel(over) ? [[minKey, min], [maxKey, max]] as const : []) {
    if (Number.isInteger(value) && value <= LIMITS.concurrency) continue;
    const most = LIMITS.concurrency.toLocaleString("en-US");
    yield at(key, `must be a whole number from 1 to ${most}, in a search over ${over}`);
  }
}

function* loadProblems(plan: Plan): Problems {
  const { load } = plan;
  if (load.sweep && load.type !== "constant" && load.type !== "poisson") {
    yield at("load.sweep", "needs load.type constant or poisson");
  } else if (load.sweep && load.stages.length > 0) {
    yield at("load.sweep", "takes the place of load.stages: keep one of them");
  }
  if ((load.type === "trace_replay") !== (load.trace !== undefined)) {
    const other = runsSessions(load) ? ": to run its sessions, give it as data.trace" : "";
    yield at(
      "load.trace",
      load.trace ? `needs load.type trace_replay${other}` : "is required to replay",
    );
  }
  if ((load.type === "batch") !== (load.concurrency_level !== undefined)) {
    const message = load.concurrency_level
      ? "needs load.type batch; a concurrent load has it in each stage"
      : "is required for a batch";
    yield at("load.concurrency_level", message);
  }
}

function* abandonProblems({ load, api, thresholds }: Plan): Problems {
  if (!load.abandon || !generates(api)) return;
  const { share, after_tokens, after_seconds } = load.abandon;
  if (load.type === "batch") {
    yield at("load.abandon", "does not go with a batch, which needs every reply: remove it");
  } else if ((after_tokens === undefined) === (after_seconds === undefined)) {
    yield at("load.abandon", "needs either after_tokens or after_seconds: give one of them");
  } else if (after_tokens !== undefined && !api.streaming) {
    yield at("load.abandon.after_tokens", "needs api.streaming: turn it on, or use after_seconds");
  } else if (after_seconds !== undefined && after_seconds >= load.request_timeout) {
    const limit = `load.request_timeout (${load.request_timeout})`;
    yield at("load.abandon.after_seconds", `must be below ${limit}, at which a request fails`);
  } else if (share === 1 && thresholds.some((text) => parseThreshold(text).metric === "goodput")) {
    yield at("load.abandon.share", "leaves no user for the threshold on goodput: lower it");
  }
}

function* clockProblems({ load }: Plan): Problems {
  if (!followsClock(load)) return;
  for (const [index, { duration, num_requests }] of load.stages.slice(0, -1).entries()) {
    const isCounted = load.type === "concurrent" && num_requests !== undefined;
    if (duration !== undefined || !(isCounted || runsSessions(load))) continue;
    yield at(
      `load.stages.${index}`,
      "needs a duration, since with load.drain false the next stage follows on the clock",
    );
  }
}

export const LOAD_RULES: readonly ((plan: Plan) => Problems)[] = [
  sessionProblems,
  stageProblems,
  clockProblems,
  shareProblems,
  searchProblems,
  loadProblems,
  abandonProblems,
];
