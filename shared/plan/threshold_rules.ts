// What is wrong between a threshold and the rest of its plan.
import { fractionsOf, movesLoad } from "../load/region_shares.ts";
import { metricNamed, USER_SPEED } from "../metrics/catalog.ts";
import { EVERY, TIMED_AT_START } from "../metrics/groups.ts";
import { at, type Problems } from "./values/fields.ts";
import { isIdleStage, runsSessions } from "./load_section.ts";
import { isCacheRate, parseThreshold, type Threshold } from "./values/threshold.ts";
import { generates } from "./values/apis.ts";
import type { Plan } from "./written_plan.ts";

function hasShareOfMeasured(plan: Plan, region: string): boolean {
  return plan.load.stages.some((stage) =>
    !stage.warmup && !isIdleStage(stage) && fractionsOf(plan, stage.shares)[region] !== 0
  );
}

/** Every server is given by its address, so no name can have several. */
function hasOnlyAddresses({ server, fleet }: Plan): boolean {
  return [server, ...Object.values(fleet.regions ?? {})].every(({ base_url }) =>
    base_url === undefined || /^(\[.*|[\d.]+)$/.test(URL.parse(base_url)?.hostname ?? "")
  );
}

function* selectorProblems(threshold: Threshold, plan: Plan, key: string): Problems {
  const { load, report } = plan;
  const { adapter, replica, metric } = threshold;
  const adapters = load.lora_traffic_split?.map(({ name }) => name) ?? [];
  if (adapter !== undefined && !adapters.some((name) => [name, EVERY].includes(adapter))) {
    yield at(key, `names the adapter "${adapter}", which load.lora_traffic_split lacks`);
  }
  if (
    replica !== undefined && !report.group_by_header &&
    !/^(\*|[\d.]+|[\da-f]*:[\da-f.]*:[\da-f:.]*)$/.test(replica)
  ) {
    yield at(
      key,
      `names the replica "${replica}", which is no address: set report.group_by_header`,
    );
  } else if (replica !== undefined && !report.group_by_header && hasOnlyAddresses(plan)) {
    yield at(key, "selects a replica, but the server has one address: set report.group_by_header");
  }
  const isOfConnection = metric === "connect_time" || metric === "tls_time";
  if (
    replica !== undefined
      ? TIMED_AT_START.some((name) => name === metric)
      : adapter && isOfConnection
  ) {
    yield at(
      key,
      `needs ${metric}, which is not kept by ${
        replica ? "replica" : "adapter"
      }: remove the selector`,
    );
  }
}

/** Infinity where a count of requests, or a file, decides. */
function longestStage({ load }: Plan): number {
  const fixed = (load.sweep ?? load.search)?.stage_duration;
  const measured = load.stages.filter((stage) => !stage.warmup && !isIdleStage(stage));
  if (measured.length === 0) return fixed ?? Infinity;
  return Math.max(...measured.map(({ duration = Infinity }) => duration));
}

function* recoveryProblems(threshold: Threshold, plan: Plan, key: string): Problems {
  const { within, adapter, replica, stat } = threshold;
  if (within === undefined) return;
  const longest = longestStage(plan);
  if (adapter !== undefined || replica !== undefined) {
    yield at(
      key,
      `has "within", which follows only the fleet, a region or a workload: remove one of the two`,
    );
  } else if (threshold.metric === USER_SPEED) {
    yield at(key, `has "within", which does not follow ${USER_SPEED}: limit tpot instead`);
  } else if (stat === "count") {
    yield at(key, `has "within", which a count cannot meet second by second: remove it`);
  } else if (isCacheRate(threshold.metric)) {
    yield at(key, `has "within", but a hit rate is judged over a whole stage: remove it`);
  } else if (within > longest) {
    yield at(
      key,
      `allows ${within} s to recover, but no measured stage lasts over ${longest} s: shorten ` +
        `"within", or lengthen the stage`,
    );
  }
}

export function* thresholdProblems(plan: Plan, { names }: { names: readonly string[] }): Problems {
  const { thresholds, fleet, api } = plan;
  for (const [index, text] of thresholds.entries()) {
    const threshold = parseThreshold(text);
    const { region, workload, metric } = threshold;
    const key = `thresholds.${index}`;
    yield* selectorProblems(threshold, plan, key);
    yield* recoveryProblems(threshold, plan, key);
    if (workload !== undefined && !names.some((name) => [name, EVERY].includes(workload))) {
      const remedy = names.length > 0 ? `use ${names.join(", ")} or *` : "it has no workloads";
      yield at(key, `names the workload "${workload}", which the plan lacks: ${remedy}`);
    }
    if (region !== undefined && region !== EVERY && fleet.regions) {
      if (!Object.hasOwn(fleet.regions, region)) {
        yield at(key, `names the region "${region}", which fleet.regions lacks`);
      } else if (movesLoad(plan) && !hasShareOfMeasured(plan, region)) {
        yield at(key, `names the region "${region}", which has no share in any measured stage`);
      }
    }
    if (metricNamed(metric)?.ofSessions && !runsSessions(plan.load)) {
      yield at(key, `needs load.type trace_session_replay: ${metric} is not measured without it`);
    } else if (metricNamed(metric)?.ofSessions && threshold.within !== undefined) {
      yield at(key, `has "within", which ${metric} cannot meet second by second: remove it`);
    }
    if (generates(api) && !api.streaming && metricNamed(metric)?.needs === "streaming") {
      yield at(key, `needs api.streaming: ${metric} is not measured without it`);
    }
  }
}
