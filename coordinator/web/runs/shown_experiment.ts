// An experiment, shown as a run is.
import type { Experiment } from "../../experiments/schema.ts";
import { experimentView, resultsSoFar } from "../../experiments/views/page.ts";
import { headlineOf } from "../../experiments/views/words.ts";
import type { View } from "../../page/elements/chart.ts";
import { formatNumber } from "../../report/numbers.ts";
import { pathOfRun } from "./routes.ts";
import { BLANK_STATUS, type RunStatus } from "./shown_run.ts";

/** No folder that is listed has it in its name. */
export const ID_SEPARATOR = ":";

/** The id of the run in one of an experiment's folders. */
export function idInExperiment(id: string, folder: string): string {
  return id + ID_SEPARATOR + folder;
}

export function runsEnded({ runs, cells, repeats }: Experiment): string {
  return `${formatNumber(runs.length)} of ${formatNumber(cells.length * repeats)} runs have ended`;
}

/** With `progress`, which says what it is doing, it is still going. */
export function experimentStatus(id: string, experiment: Experiment, progress?: string): RunStatus {
  const { label, started_at, exit_code, ending } = experiment;
  const facts = { ...BLANK_STATUS, id, kind: "experiment", label, started_at } as const;
  if (progress !== undefined) return { ...facts, state: "running", message: progress };
  const { sentence: message, ...headline } = headlineOf(experiment);
  const status =
    ({ completed: "complete", interrupted: "interrupted", running: "aborted" } as const)[ending];
  return { ...facts, state: "finished", message, exit_code, status, headline };
}

function addressesIn(id: string): (folder: string) => string {
  return (folder) => pathOfRun(idInExperiment(id, folder));
}

export function resultsOfExperiment(id: string, experiment: Experiment): string {
  return resultsSoFar(experiment, addressesIn(id));
}

export function viewOfExperiment({ id, state, message }: RunStatus, experiment: Experiment): View {
  return experimentView(
    experiment,
    addressesIn(id),
    state === "finished" ? undefined : { word: state, tone: "plain", sentence: message },
  );
}
