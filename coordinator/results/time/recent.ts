import { sumOf, tabulate } from "../../../shared/collections.ts";
import { figuresOf, type Flow, Spread } from "./flow.ts";
import type { Waiting } from "./stalls.ts";

export const RECENT_SECONDS = 10;
/** Agents are heard at least once a second. What one said longer ago than this is not of the present. */
export const QUIET_SECONDS = 3;

/** Of the requests that ended in the window. Null is not measured, and times are in seconds. */
export interface RecentFigures {
  readonly sent_per_second: number;
  /** Of successes, as are the tokens and the times. */
  readonly requests_per_second: number;
  /** Null where nothing generates, and while replies stream and none has ended. */
  readonly output_tokens_per_second: number | null;
  readonly inputs_per_second: number | null;
  readonly succeeded: number;
  readonly failed: number;
  readonly error_rate: number | null;
  /** The failures by cause, the commonest first. */
  readonly errors: Readonly<Record<string, number>>;
  readonly failed_over: number;
  /** At the window's end, as is the age of the oldest. */
  readonly in_flight: number;
  readonly oldest_in_flight: number | null;
  readonly ttft_p50: number | null;
  readonly ttft_p99: number | null;
  readonly tpot_p50: number | null;
  readonly tpot_p99: number | null;
  readonly request_latency_p50: number | null;
  readonly request_latency_p99: number | null;
}

/** The last whole seconds of the running stage. It has the names of the API, which gives it as it is. */
export interface Recent extends RecentFigures {
  readonly seconds: number;
  /** Null without a schedule. */
  readonly planned_per_second: number | null;
  /** Null for a region of which no agent is heard. */
  readonly regions: Readonly<Record<string, RecentFigures | null>>;
  readonly workloads: Readonly<Record<string, RecentFigures>>;
}

/** What the timeline holds of some seconds. */
export interface Stretch {
  readonly seconds: number;
  readonly planned: number | null;
  flows(split: "regions" | "workloads", name: string): Flow[];
}

interface Parts {
  /** Whether any of its agents is heard. */
  readonly regions: ReadonlyMap<string, boolean>;
  /** Whether it has output. A plan without workloads has one, with no name. */
  readonly workloads: ReadonlyMap<string | null, boolean>;
  readonly waiting: readonly Waiting[];
}

function recentFigures(
  flows: readonly Flow[],
  seconds: number,
  waiting: readonly Waiting[],
  generates: boolean,
): RecentFigures {
  const ended = figuresOf(flows, "endedTtft");
  const { succeeded, failed } = ended;
  const [tpot_p50 = null, tpot_p99 = null] = Spread.percentiles(flows.map(({ tpot }) => tpot));
  const ages = waiting.flatMap(({ oldest }) => oldest ?? []);
  const abandoned = sumOf(flows, (flow) => flow.abandoned);
  // Tokens are counted when their reply ends, so 0 would be untrue of replies that are still coming.
  const isUncounted = succeeded === 0 &&
    (abandoned > 0 || waiting.some(({ isStreaming }) => isStreaming));
  const all = succeeded + failed + abandoned;
  return {
    sent_per_second: ended.started / seconds,
    requests_per_second: succeeded / seconds,
    output_tokens_per_second: generates && !isUncounted ? ended.output_tokens / seconds : null,
    inputs_per_second: generates && !ended.inputs ? null : (ended.inputs ?? 0) / seconds,
    succeeded,
    failed,
    error_rate: all > 0 ? failed / all : null,
    errors: ended.errors ?? {},
    failed_over: ended.failed_over,
    in_flight: sumOf(waiting, ({ inFlight }) => inFlight),
    oldest_in_flight: ages.length > 0 ? Math.max(...ages) : null,
    ttft_p50: ended.ttft_p50,
    ttft_p99: ended.ttft_p99,
    tpot_p50,
    tpot_p99,
    request_latency_p50: ended.request_latency_p50,
    request_latency_p99: ended.request_latency_p99,
  };
}

/** Undefined if no agent is heard: the figures would fall as if the server had stopped. */
export function recentOf(
  { seconds, planned, flows }: Stretch,
  { regions, workloads, waiting }: Parts,
): Recent | undefined {
  if (!regions.values().some(Boolean)) return undefined;
  const names = [...regions.keys()].sort();
  const generates = workloads.values().some(Boolean);
  const ofPart = (key: "region" | "workload", name: string, generates: boolean): RecentFigures =>
    recentFigures(
      flows(`${key}s`, name),
      seconds,
      waiting.filter((one) => one[key] === name),
      generates,
    );
  return {
    seconds,
    planned_per_second: planned === null ? null : planned / seconds,
    ...recentFigures(names.flatMap((name) => flows("regions", name)), seconds, waiting, generates),
    regions: tabulate(
      names,
      (name) => regions.get(name) ? ofPart("region", name, generates) : null,
    ),
    workloads: tabulate(
      [...workloads.keys()].filter((name) => name !== null),
      (name) => ofPart("workload", name, workloads.get(name)!),
    ),
  };
}
