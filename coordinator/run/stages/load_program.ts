import { basename } from "node:path";
import { sumOf } from "../../../shared/collections.ts";
import { RunError } from "../../../shared/errors.ts";
import type { Load } from "../../../shared/plan/load_section.ts";
import { secretsInProse } from "../../../shared/plan/safety/secrets.ts";
import { rangeOf } from "../../../shared/plan/values/search.ts";
import { counted } from "../../../shared/text.ts";
import { desertedRegions } from "../../fleet/enlist.ts";
import { stageOf } from "../../judge/build_stage.ts";
import { materialLimits } from "../../judge/causes/client_limits.ts";
import { metOutage } from "../../judge/causes/shortfall.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { CutRun } from "../../resume/cut_run.ts";
import { requireSameInputs } from "../../resume/inputs.ts";
import type { Progress } from "../../resume/progress.ts";
import type { RunState } from "../../results/run_state.ts";
import type { ReportFolder } from "../../store/folder.ts";
import { BATCH_NAME } from "../../store/own_files.ts";
import type { PreparedRun } from "../prepare/prepare_run.ts";
import { BatchDealer } from "./batch_dealer.ts";
import { BatchFile } from "./batch_file.ts";
import { RemainingStages } from "./remaining_stages.ts";
import { searchLoad, type Step } from "./search.ts";
import { listedStages, rateShape, shapeOf } from "./shapes.ts";
import type { StageDriver } from "./stage_driver.ts";
import { PROBE_SECONDS, saturationRate, type Sweep, sweepRates } from "./sweep.ts";

interface LoadOptions {
  readonly prepared: PreparedRun;
  readonly driver: StageDriver;
  readonly state: RunState;
  readonly folder: ReportFolder;
  readonly progress: Progress;
  /** What is being resumed. */
  readonly cut: CutRun | null;
  readonly signal: AbortSignal;
  onError(error: unknown): void;
}

interface Program extends LoadOptions {
  readonly remaining: RemainingStages;
}

/** A probe whose replies come this close to the rate it was sent at has met no limit. */
const UNSATURATED = 0.9;

/** How often a search runs a step again that an outage spoiled. */
const REPEATS = 2;

const SKIPPED_AT_ONCE = 5000;

async function runListed({ prepared, remaining, state }: Program): Promise<void> {
  const stages = listedStages(prepared.plan.load);
  state.stageCount = stages.length;
  await remaining.runAll(stages);
}

/** Gives the rate at which the server saturates. */
async function probeSaturation(
  { prepared, driver, state }: Program,
  sweep: Sweep,
): Promise<number> {
  const { load } = prepared.plan;
  const duration = Math.min(PROBE_SECONDS, sweep.timeout);
  const rate = sweep.num_requests / duration;
  const successes = new Map<number, number>();
  let answered = 0;
  const shape = rateShape(load, { rate, duration });
  const activity = "Probing for saturation";
  const probe = await driver.probe(shape, sweep.timeout - duration, activity, (delta) => {
    // A user who got tokens and hung up took a turn at the server too.
    const count = sumOf(
      delta.tallies,
      ({ tally: { counters } }) =>
        (counters.succeeded ?? 0) + (counters.abandoned ?? 0) -
        (counters.abandoned_unanswered ?? 0),
    );
    successes.set(delta.second, (successes.get(delta.second) ?? 0) + count);
    answered += count;
    state.activity = `${activity}: ${formatNumber(answered)} of ${
      counted(sweep.num_requests, "request")
    } answered`;
  });
  const saturation = saturationRate(successes, sweep.saturation_percentile);
  if (saturation === null) {
    throw new RunError(
      "No request of the sweep's probe succeeded. Try a short plain stage to see the server's " +
        "errors, or raise load.sweep.timeout.",
    );
  }
  state.findings.sweep = { saturation_rate: saturation };
  const { cut_by_outage, held_for_outage } = probe.tally.counters;
  const cause = [
    probe.requests.lost > 0 && "an agent was lost",
    cut_by_outage + held_for_outage > 0 && "the fleet was out of touch",
    materialLimits(probe).length > 0 && "the agents fell behind",
  ].find(Boolean);
  if (cause) {
    const message = `The saturation may be understated, since ${cause} in the sweep's probe.`;
    state.warn({ code: "sweep_understated", message });
  }
  if (saturation >= UNSATURATED * rate) {
    const message = `The server kept up with the sweep's probe of ${rate} requests/s, so its ` +
      "saturation lies higher. Raise load.sweep.num_requests.";
    state.warn({ code: "sweep_unsaturated", message });
  }
  return saturation;
}

async function runSweep(program: Program, sweep: Sweep): Promise<void> {
  const { prepared: { plan: { load } }, driver, remaining, state } = program;
  state.stageCount = sweep.num_stages;
  const known = state.findings.sweep?.saturation_rate;
  if (known !== undefined) driver.skip();
  const saturation = known ?? await probeSaturation(program, sweep);
  await remaining.runAll(
    sweepRates(saturation, sweep).map((rate) => (
      { shape: rateShape(load, { rate, duration: sweep.stage_duration }), warmup: false }
    )),
  );
}

async function runSearch(
  { prepared, remaining, state }: Program,
  search: NonNullable<Load["search"]>,
): Promise<void> {
  const { plan, fleet } = prepared;
  async function tryValue(value: number, repeats = REPEATS): Promise<Step> {
    const agents = fleet.active;
    const planned = { [search.over]: value, duration: search.stage_duration, warmup: false };
    const stage = await remaining.run(shapeOf(plan.load, planned));
    const step = stageOf(state.record(), stage);
    if (metOutage(step) && repeats > 0) return tryValue(value, repeats - 1);
    const { conclusion, client_limited } = step;
    const { held, limited_by, word } = conclusion;
    if (held !== null) return { held, clientLimited: held && client_limited };
    // Requests that a departing agent cancelled or never sent say nothing about the server.
    const shrank = agents.some(({ state }) => state !== "active") ||
      desertedRegions(plan.fleet.regions, fleet.active).length > 0;
    if (shrank || word === "incomplete") return { held, clientLimited: false };
    if (limited_by === "client") return { held: false, clientLimited: true };
    const undecided = limited_by === "plan" ? "plan_limited" : "unmeasured";
    return { held, clientLimited: false, undecided };
  }
  state.findings.search = await searchLoad(
    { ...rangeOf(search), tolerance: search.tolerance },
    tryValue,
    (soFar) => state.findings.search = soFar,
  );
}

/** Reads past the rows that an earlier try wrote. */
async function skipRows({ prepared, state, signal }: Program, count: number): Promise<void> {
  const supply = prepared.workloads[0]!.rows!;
  for (let passed = 0; passed < count && !supply.isSpent;) {
    signal.throwIfAborted();
    state.activity = `Passing over finished rows: ${formatNumber(passed)} of ${
      formatNumber(count)
    }`;
    passed += (await supply.take(Math.min(SKIPPED_AT_ONCE, count - passed), 1)).length;
  }
}

async function runBatch(
  program: Program,
  concurrency: number,
): Promise<void> {
  const { prepared, remaining, state, folder, progress, cut, onError } = program;
  const path = folder.pathOf(BATCH_NAME);
  const file = new BatchFile(path, secretsInProse(prepared.plan), cut?.rows);
  const batch = {
    file: basename(path),
    rows: file.written,
    redealt: cut?.report.batch?.redealt ?? 0,
  };
  state.stageCount = state.keptStages.length + 1;
  state.findings.batch = batch;
  try {
    await skipRows(program, file.written);
    // More of a dataset's files have been opened by now.
    if (cut) requireSameInputs(cut.report, state.record());
    await remaining.run({ kind: "batch", concurrency }, (ledger) =>
      new BatchDealer({
        fleet: prepared.fleet,
        ledger,
        supply: prepared.workloads[0]!.rows!,
        file,
        concurrency,
        batch,
        note: (member, delta, lines) =>
          progress.noteBatch(member, delta, lines, () => file.waiting()),
        onError,
      }));
  } finally {
    file.close();
    batch.rows = file.written;
  }
}

/** Runs whichever kind of load the plan asks for. */
export function runLoad(options: LoadOptions): Promise<void> {
  const remaining = new RemainingStages({ ...options, places: options.cut?.places ?? [] });
  const program = { ...options, remaining };
  const { sweep, search, concurrency_level } = program.prepared.plan.load;
  if (sweep) return runSweep(program, sweep);
  if (search) return runSearch(program, search);
  return concurrency_level ? runBatch(program, concurrency_level) : runListed(program);
}
