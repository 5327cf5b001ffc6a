import { untilAborted } from "../../shared/clock.ts";
import type { StageShape } from "../../shared/load/stage.ts";
import { countBelow, ENDLESS } from "../../shared/load/stripe.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { PromptSample } from "../../shared/protocol/preparation.ts";
import { withAny } from "../fleet/calling.ts";
import { dealParts } from "../fleet/stage_parts.ts";
import type { RunState } from "../results/run_state.ts";
import { type PreparedRun, type PrepareOptions, prepareRun } from "./prepare/prepare_run.ts";
import { inTurn } from "./prepare/workloads.ts";
import { partWarnings } from "./stages/part_warnings.ts";
import { listedStages } from "./stages/shapes.ts";

const SAMPLES = 3;
/** Enough of a dataset to show its cuts and any mismatch, without preparing a whole run. */
const ROWS_CHECKED = 200;
const STAGES_SPLIT = 48;

/** How a stage would be dealt: each region's and workload's requests, or in a closed loop its slots. */
export interface Split {
  readonly shape: StageShape;
  readonly regions: ReadonlyMap<string, number>;
  readonly workloads: ReadonlyMap<string, number>;
}

export interface CheckedWorkload {
  readonly samples: readonly PromptSample[];
  readonly encodings: ReadonlyMap<string, string>;
}

export interface Checked {
  /** Of the first stages that the plan lists. */
  readonly splits: readonly Split[];
  /** In the plan's order. A plan without workloads has one. */
  readonly workloads: readonly CheckedWorkload[];
}

function splitsOf({ plan, workloads: prepared }: PreparedRun, state: RunState): Split[] {
  return listedStages(plan.load).slice(0, STAGES_SPLIT).map(({ shape }, stage) => {
    const [regions, workloads] = [new Map<string, number>(), new Map<string, number>()];
    for (const { workload } of prepared) if (workload !== undefined) workloads.set(workload, 0);
    const parts = dealParts(prepared, shape, stage);
    state.warn(...partWarnings(stage, shape, prepared, parts));
    for (const { workload, schedule, grants } of parts) {
      for (const [{ region }, { stripes, slots }] of grants) {
        const part = schedule ? countBelow(stripes, ENDLESS) : slots!;
        regions.set(region, (regions.get(region) ?? 0) + part);
        if (workload !== undefined) workloads.set(workload, workloads.get(workload)! + part);
      }
    }
    return { shape, regions, workloads };
  });
}

/** Prepares as a run would, sends no load, and returns a few of the prompts. Findings go to `state`. */
export async function checkPlan(
  plan: Plan,
  options: Omit<PrepareOptions, "resources" | "onError" | "patient">,
): Promise<Checked> {
  await using resources = new AsyncDisposableStack();
  const failure = new AbortController();
  const signal = AbortSignal.any([options.signal, failure.signal]);
  const onError = (error: unknown): void => failure.abort(error);
  const prepareOptions = { ...options, signal, resources, onError, patient: true };
  const prepared = await prepareRun(plan, prepareOptions);
  const checking = inTurn(
    prepared.workloads,
    signal,
    async ({ workload, rows, sessions, inputs }) => {
      const samples = await withAny(prepared.fleet.active, async (member) => {
        if (sessions) {
          return member.call("session_samples", await sessions.first(SAMPLES), { workload });
        }
        await rows?.fill(new Map([[member, ROWS_CHECKED]]), signal);
        return member.call("samples", SAMPLES, { workload });
      });
      return { samples, encodings: inputs.encodings };
    },
  );
  return {
    workloads: await untilAborted(signal, checking),
    splits: splitsOf(prepared, options.state),
  };
}
