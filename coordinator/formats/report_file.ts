export interface ReportFile {
  /** Without the plan's `report_file_prefix`. */
  readonly name: string;
  readonly text: string;
}

export const EXPERIMENT_NAME = "experiment.json";
export const REPORT_NAME = "report.json";
export const CHECKPOINT_NAME = "checkpoint.json";

/** The file that holds what has changed since the checkpoint at this path was written. */
export function changesOf(checkpoint: string): string {
  return checkpoint.replace(/\.json$/, "") + ".changes.jsonl";
}

export function jsonFile(name: string, content: unknown): ReportFile {
  return { name, text: `${JSON.stringify(content, null, 2)}\n` };
}
