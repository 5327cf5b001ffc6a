// All that reads stored reports. They may be of any size, so it runs on threads of its own.
import { join } from "node:path";
import { EXIT, InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { compareStored } from "../../compare/compare_stored.ts";
import { parseLimits } from "../../compare/limits.ts";
import { comparisonView, gatherCurves } from "../../compare/views/page.ts";
import { readExperiment } from "../../experiments/read.ts";
import type { Experiment } from "../../experiments/schema.ts";
import type { Chart, View } from "../../page/elements/chart.ts";
import { modelOf } from "../../page/view.ts";
import { modelsOf } from "../../report/roster.ts";
import type { Report } from "../../report/schema.ts";
import { readReport } from "../../store/read.ts";
import type { Thread } from "../background/thread.ts";
import { checkpointView } from "../live/live_view.ts";
import { experimentStatus, runsEnded, viewOfExperiment } from "../runs/shown_experiment.ts";
import {
  BLANK_STATUS,
  failedRun,
  finishedRun,
  noticeView,
  type RunStatus,
  type ShownRun,
} from "../runs/shown_run.ts";
import { readNote, type ReusablePlan, statusOfNote } from "./note.ts";
import { type Place, placeIn } from "./place.ts";
import { reusableExperiment, reusablePlan } from "./reusable_plan.ts";

/** The reader's own message may quote a file that is no report. */
const UNREADABLE = "Its report is damaged or cannot be read: the `report` command says why.";
const ELSEWHERE = "Started from a command line";

type Shown = Pick<ShownRun, "status" | "view">;

export type Reader = Thread<typeof READING>;

export interface CompareRequest {
  readonly folders: readonly string[];
  readonly maxRegression: readonly string[];
  readonly strict: boolean;
}

async function orUnreadable<Value>(reading: Promise<Value>): Promise<Value> {
  return await reading.catch((error: unknown): never => {
    throw error instanceof InputError ? new InputError(UNREADABLE) : error;
  });
}

/** The first report of the runs given, or null if none of them has one that can be read. */
async function firstReport(folder: string, runs: Experiment["runs"]): Promise<Report | null> {
  for (const name of runs.flatMap((run) => run.folder ?? [])) {
    const isFolder = (await Deno.lstat(join(folder, name)).catch((): null => null))?.isDirectory;
    const place = isFolder && await placeIn(join(folder, name), name);
    const report = place && await readReport(place.file).catch((): null => null);
    if (report) return report;
  }
  return null;
}

async function shownExperiment({ id, folder, isGoing }: Place): Promise<Shown> {
  const experiment = await readExperiment(folder);
  // Cells may differ in their model. The first run of each variant stands for the others.
  const variants = Map.groupBy(experiment.runs, ({ cell }) => {
    const { variant, matrix } = experiment.cells[cell]!;
    return JSON.stringify([variant, matrix["server.model_name"], matrix["server.base_url"]]);
  });
  const models: string[] = [];
  let plan: Plan | undefined;
  for (const runs of variants.values()) {
    const report = await firstReport(folder, runs);
    models.push(...report ? modelsOf(report) : []);
    plan ??= report?.plan;
  }
  const progress = isGoing ? `${ELSEWHERE}; ${runsEnded(experiment)}` : undefined;
  const model = plan ? modelOf(models, plan) : null;
  const status = { ...experimentStatus(id, experiment, progress), model, folder };
  return { status: () => status, view: () => viewOfExperiment(status, experiment) };
}

async function shownRun({ id, folder, isGoing }: Place): Promise<Shown> {
  const report = await readReport(folder);
  const finished = finishedRun(id, report, folder);
  if (!isGoing) return finished;
  const { label, started_at, model, succeeded, failed } = finished.status();
  const facts = { ...BLANK_STATUS, id, label, started_at, model, succeeded, failed, folder };
  return {
    status: () => ({ ...facts, state: "running", message: ELSEWHERE }),
    view: () => checkpointView(report),
  };
}

async function shownNote({ id, file }: Place): Promise<Shown> {
  const status = statusOfNote(id, await readNote(file));
  return { status: () => status, view: () => noticeView(status) };
}

async function shownAt(place: Place): Promise<Shown> {
  const read = { run: shownRun, experiment: shownExperiment, note: shownNote }[place.kind];
  return await orUnreadable(read(place)).catch((error: unknown) => {
    // One folder must not cost the whole list, whatever is wrong with it.
    if (!(error instanceof InputError)) console.error(error);
    return failedRun(place.id, UNREADABLE, EXIT.badInput);
  });
}

function compared(
  { folders, maxRegression, strict }: CompareRequest,
  curves?: Chart[][],
): ReturnType<typeof compareStored> {
  const onCompared = curves && gatherCurves(curves);
  return compareStored(folders, { limits: parseLimits(maxRegression), strict, onCompared });
}

export const READING = {
  status: async (place: Place): Promise<RunStatus> => (await shownAt(place)).status(),

  async page(place: Place): Promise<{ status: RunStatus; view: View }> {
    const shown = await shownAt(place);
    return { status: shown.status(), view: shown.view() };
  },

  /** As JSON. */
  async report({ kind, folder }: Place): Promise<string> {
    const read = kind === "experiment" ? readExperiment : readReport;
    return JSON.stringify(await orUnreadable<unknown>(read(folder)));
  },

  async plan({ kind, folder, file }: Place): Promise<ReusablePlan> {
    if (kind === "note") return (await orUnreadable(readNote(file))).reusable;
    if (kind === "run") return reusablePlan((await orUnreadable(readReport(folder))).plan);
    return reusableExperiment(await orUnreadable(readExperiment(folder)));
  },

  /** As JSON. */
  comparison: async (request: CompareRequest): Promise<string> =>
    JSON.stringify((await compared(request)).json),

  async comparisonView(request: CompareRequest): Promise<View> {
    const curves: Chart[][] = [];
    return comparisonView((await compared(request, curves)).all, curves);
  },
};
