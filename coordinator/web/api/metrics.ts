import { sumOf } from "../../../shared/collections.ts";
import { sumRequests } from "../../../shared/metrics/request_counts.ts";
import { generates } from "../../../shared/plan/values/apis.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { metricText, type Sample } from "../../../shared/process/monitoring.ts";
import { VERSION } from "../../../shared/version.ts";
import { AGENT_STATES } from "../../report/schema.ts";
import type {
  AgentRecord,
  Results,
  RunRecord,
  StageRecord,
  WorkloadRecord,
} from "../../results/record.ts";
import type { Figures } from "../../results/time/flow.ts";
import { recordFor } from "../../results/workload_view.ts";
import type { LiveRun } from "../live/live_run.ts";

type Family = [name: string, help: string, samples: Sample[]];

/** The fleet, or one region. */
interface Part {
  readonly stages: readonly (Results & Pick<StageRecord, "end">)[];
  readonly agents: readonly AgentRecord[];
  readonly latest: Figures | undefined;
  readonly plan: RunRecord["plan"];
}

function totalsOf({ stages, plan }: Pick<Part, "stages" | "plan">): Family[] {
  const apis = workloadsOf(plan).map((one) => one.plan.api);
  const { succeeded, failed, cancelled } = sumRequests(stages);
  // Until a stage ends, what is merely late cannot be told from what is unsent or lost.
  const { unsent, lost } = sumRequests(stages.filter(({ end }) => end !== null));
  const outcomes = Object.entries({ succeeded, failed, cancelled, unsent, lost });
  const inputs = sumOf(stages, ({ tally }) => tally.counters.inputs);
  const pooled: Family[] = inputs > 0 || !apis.every(generates)
    ? [["inputs_total", "Texts embedded or documents scored.", [[{}, inputs]]]]
    : [];
  const kinds = apis.some(generates) ? ["input", "output"] as const : ["input"] as const;
  const tokens = kinds.map((kind): Sample => [
    { kind },
    sumOf(stages, ({ tally }) => tally.histograms[`${kind}_tokens`].sum),
  ]);
  const failedOver = sumOf(stages, ({ tally }) => tally.counters.failed_over);
  return [
    ["requests_total", "Warm-ups included.", outcomes.map(([outcome, n]) => [{ outcome }, n])],
    ["tokens_total", "Of successful requests.", tokens],
    ...pooled,
    ["failed_over_total", "Requests sent to a fallback.", [[{}, failedOver]]],
  ];
}

function inFlightOf(requests: number): Family {
  return ["requests_in_flight", "Sent and not ended.", [[{}, requests]]];
}

function latenciesOf(latest: Figures | undefined): Family[] {
  return (["ttft", "request_latency"] as const).map((name): Family => [
    `${name}_seconds`,
    "Of the replies that ended in the latest second.",
    (["p50", "p99"] as const).map((stat) => [{ stat }, latest?.[`${name}_${stat}`] ?? null]),
  ]);
}

function levelsOf({ agents, latest }: Part): Family[] {
  const states = AGENT_STATES.map((
    state,
  ): Sample => [{ state }, agents.filter((agent) => agent.state === state).length]);
  return [
    inFlightOf(sumOf(agents, (one) => one.inFlight)),
    ["agents", "In the run.", states],
    ...latenciesOf(latest),
  ];
}

function labelled(labels: Sample[0], [name, help, samples]: Family): Family {
  return [name, help, samples.map(([own, value]) => [{ ...labels, ...own }, value])];
}

/** Under names of their own, since a sum over the fleet's names must not count a request twice. */
function familiesBy(
  dimension: "region" | "workload",
  parts: readonly (readonly [name: string, families: Family[]])[],
): Family[] {
  const all = parts.flatMap(([name, families]) =>
    families.map((family) => labelled({ [dimension]: name }, family))
  );
  return [...Map.groupBy(all, ([name]) => name)].map((
    [name, alike],
  ) => [`${dimension}_${name}`, alike[0]![1], alike.flatMap(([, , samples]) => samples)]);
}

function regionOf(fleet: RunRecord, region: string): Part {
  const stages = fleet.stages.flatMap(({ regions, end }) =>
    regions.has(region) ? [{ ...regions.get(region)!, end }] : []
  );
  const agents = fleet.agents.filter((agent) => agent.region === region);
  return { ...fleet, stages, agents, latest: fleet.latest?.regions?.[region] };
}

/** Agents belong to no workload, so its requests in flight are those of the latest second. */
function workloadFamilies(fleet: RunRecord, workload: WorkloadRecord, isLive: boolean): Family[] {
  const latest = fleet.latest?.workloads?.[workload.name];
  const levels = [inFlightOf(latest?.in_flight ?? 0), ...latenciesOf(latest)];
  return [...totalsOf(recordFor(fleet, workload)), ...isLive ? levels : []];
}

function familiesOf(live: LiveRun): Family[] {
  const record = live.run.record();
  const isLive = !live.ended.aborted;
  const stage = isLive ? record.stages.findLast(({ end }) => end === null) : undefined;
  const fleet = { ...record, latest: stage && record.latest };
  const ofPart = (part: Part): Family[] => [...totalsOf(part), ...isLive ? levelsOf(part) : []];
  const { workloads = [] } = record;
  const regions = [...new Set(record.agents.map(({ region }) => region))];
  const families: Family[] = [
    ...ofPart(fleet),
    ...familiesBy("region", regions.map((name) => [name, ofPart(regionOf(fleet, name))])),
    ...familiesBy(
      "workload",
      workloads.map((one) => [one.name, workloadFamilies(fleet, one, isLive)]),
    ),
    ["stage", "The index of the running stage.", [[{}, stage?.index ?? null]]],
    ["exit_code", "Of the run, once it has ended.", [[{}, live.status().exit_code]]],
  ];
  return families.map((family) => labelled({ run: live.id }, family));
}

/** The last run's totals stay until the next begins, so that a scrape can see them whole. */
export function coordinatorMetrics(latest: LiveRun | null): string {
  const families: Family[] = [
    ["build_info", "The version.", [[{ version: VERSION }, 1]]],
    ["running", "1 during a run.", [[{}, Number(latest?.ended.aborted === false)]]],
    ...latest ? familiesOf(latest) : [],
  ];
  return families.map(([name, ...rest]) => metricText(`tokenfleet_${name}`, ...rest)).join("");
}
