import { isMap } from "../../shared/collections.ts";
import { SECONDS_IN } from "../../shared/plan/values/threshold.ts";
import { type Draft, flagError } from "./draft.ts";

const DEFAULT_RATE = 1;
const DEFAULT_SECONDS = 30;
const SESSIONS = "trace_session_replay";

function stagesOf(draft: Draft): Record<string, unknown>[] {
  const stages = draft.get("load.stages");
  return Array.isArray(stages) ? stages.map((stage) => isMap(stage) ? stage : {}) : [];
}

/** Flags that set the load leave an idle stage as it is. A value from a flag is still text. */
function isMeasured(
  { warmup, rate, end_rate, concurrency_level, session_rate, end_session_rate }: Record<
    string,
    unknown
  >,
): boolean {
  const levels = [rate, end_rate, concurrency_level, session_rate, end_session_rate].filter((
    level,
  ) => (level ?? null) !== null);
  return warmup !== true && (levels.length === 0 || levels.some((level) => Number(level) !== 0));
}

function loadTypeOf(draft: Draft): string {
  return String(draft.get("load.type") ?? "constant").toLowerCase();
}

/** How people write thousands. 64,128 is taken for a list, as it nearly always is one. */
const THOUSANDS = /^\d,\d{3}(\.\d+)?$|,0\d\d(?!\d)/;

/** The values of `5,10`. A comma at the end settles that `1,100,` is a list. */
function levelsOf(flag: string, written: string): string[] {
  if (THOUSANDS.test(written.trim())) {
    const list = /,0/.test(written) ? "" : `, or ${written}, (with a last comma) for two stages`;
    const number = written.replaceAll(",", "");
    throw flagError(
      flag,
      `${written} is ambiguous, as commas separate stages: write a number as ${number}${list}`,
    );
  }
  const levels = written.replace(/,\s*$/, "").split(",").map((level) => level.trim());
  if (levels.length > 1 && (levels.includes("") || levels[0] === "0")) {
    throw flagError(flag, "takes a number such as 0.5, or a list of them such as 1,2,4");
  }
  return levels;
}

/** Leaves a measured stage for each level, modelled on the first. Warm-ups stay if the kind of load does. */
function setLevels(draft: Draft, flag: "--rate" | "--concurrency", written: string): void {
  if (loadTypeOf(draft) === SESSIONS) return setSessionLevels(draft, flag, written);
  const closed = flag === "--concurrency";
  const sameKind = (closed ? ["concurrent"] : ["constant", "poisson"]).includes(loadTypeOf(draft));
  const stages = stagesOf(draft);
  const warmups = sameKind ? stages.filter((stage) => stage.warmup === true) : [];
  const { end_rate: _ramp, ...model } = stages.find(isMeasured) ?? {};
  const stage = sameKind ? model : { duration: model.duration };
  const duration = stage.duration ?? ("num_requests" in stage ? null : DEFAULT_SECONDS);
  if (!sameKind) draft.set("load.type", closed ? "concurrent" : "constant", flag);
  for (const key of ["sweep", "search", "trace", "concurrency_level"]) {
    draft.set(["load", key], null, flag);
  }
  const measured = levelsOf(flag, written)
    .map((level) => ({ ...stage, duration, [closed ? "concurrency_level" : "rate"]: level }));
  draft.set("load.stages", [...warmups, ...measured], flag);
}

/** In a plan of sessions the level counts those, and the other kind of level goes. */
function setSessionLevels(draft: Draft, flag: "--rate" | "--concurrency", written: string): void {
  const stages = stagesOf(draft);
  const { duration, num_sessions, timeout, shares, burstiness } = stages.find(isMeasured) ?? {};
  const measured = levelsOf(flag, written).map((level) => ({
    duration,
    num_sessions,
    timeout,
    shares,
    ...flag === "--rate" ? { session_rate: level, burstiness } : { concurrent_sessions: level },
  }));
  const warmups = stages.filter((stage) => stage.warmup === true);
  draft.set("load.stages", [...warmups, ...measured], flag);
}

function measuredKeys(draft: Draft): string[] {
  return stagesOf(draft).flatMap((stage, at) => isMeasured(stage) ? `load.stages.${at}` : []);
}

/** A time such as `90s` or `5m`; anything else is left for the schema to read. */
export function secondsOf(time: string): number | string {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)([smh])$/.exec(time) ?? [];
  return amount ? Number(amount) * SECONDS_IN.get(unit)! : time;
}

function setDuration(draft: Draft, time: string): void {
  const seconds = secondsOf(time);
  for (const name of ["sweep", "search"].filter((name) => draft.get(`load.${name}`))) {
    draft.set(`load.${name}.stage_duration`, seconds, "--duration");
  }
  for (const key of measuredKeys(draft)) {
    draft.set(`${key}.duration`, seconds, "--duration");
    draft.set(`${key}.num_requests`, null, "--duration");
    draft.set(`${key}.num_sessions`, null, "--duration");
    if (loadTypeOf(draft) === "concurrent") draft.set(`${key}.rate`, null, "--duration");
  }
}

function setRequests(draft: Draft, written: string, timed: boolean): void {
  const flag = "--requests";
  const requests = Number(written);
  if (!Number.isInteger(requests) || requests < 1) {
    throw flagError(flag, "must be a whole number above 0");
  }
  if (loadTypeOf(draft) === SESSIONS) {
    throw flagError(flag, "a stage of sessions counts those; use --load.stages.0.num_sessions");
  }
  if (draft.get("load.sweep") || draft.get("load.search")) {
    throw flagError(flag, "a sweep or search is timed; use --duration");
  }
  for (const key of measuredKeys(draft)) {
    if (loadTypeOf(draft) === "concurrent") {
      draft.set(`${key}.num_requests`, requests, flag);
      if (!timed) draft.set(`${key}.duration`, null, flag);
      continue;
    }
    if (timed) throw flagError(flag, "at a set rate, give either this or --duration");
    const rate = Number(draft.get(`${key}.rate`));
    const meanRate = (rate + Number(draft.get(`${key}.end_rate`) ?? rate)) / 2;
    if (meanRate > 0) draft.set(`${key}.duration`, requests / meanRate, flag);
  }
}

function lacksLoad(draft: Draft): boolean {
  return ["constant", "poisson"].includes(loadTypeOf(draft)) &&
    ["stages", "sweep", "search", "trace"].every((key) => !draft.get(`load.${key}`));
}

/** Applies `--rate`, `--concurrency`, `--duration` and `--requests`. */
export function applyLoadFlags(draft: Draft, flags: Map<string, string>): void {
  const [rate, concurrency, duration, requests] = ["rate", "concurrency", "duration", "requests"]
    .map((name) => flags.get(`--${name}`));
  if (rate !== undefined && concurrency !== undefined) {
    throw flagError(
      "--concurrency",
      "cannot go with --rate; to cap requests in flight, use --load.worker_max_concurrency",
    );
  }
  if (rate !== undefined) setLevels(draft, "--rate", rate);
  else if (concurrency !== undefined && loadTypeOf(draft) === "batch") {
    const [level, another] = levelsOf("--concurrency", concurrency);
    if (another) throw flagError("--concurrency", "a batch has one stage, so give one number");
    draft.set("load.concurrency_level", level, "--concurrency");
  } else if (concurrency !== undefined) setLevels(draft, "--concurrency", concurrency);
  if (duration === undefined && requests === undefined) return;
  if (["batch", "trace_replay"].includes(loadTypeOf(draft))) {
    const flag = duration === undefined ? "--requests" : "--duration";
    throw flagError(flag, "a batch or a trace runs to the end of its file; leave this flag out");
  }
  addDefaultLoad(draft);
  if (duration !== undefined) setDuration(draft, duration);
  if (requests !== undefined) setRequests(draft, requests, duration !== undefined);
}

/** A gentle stage for a command line that names no load. */
export function addDefaultLoad(draft: Draft): void {
  if (!lacksLoad(draft)) return;
  draft.set("load.stages", [{ rate: DEFAULT_RATE, duration: DEFAULT_SECONDS }], draft.name);
}
