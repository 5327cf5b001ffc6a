export interface ReportFile {
  /** Without the plan's `report_file_prefix`. */
  readonly name: string;
  readonly text: string;
}

export const EXPERIMENT_NAME = "experiment.json";
export const REPORT_NAME = "report.json";
export const CHECKPOINT_NAME = "checkpoint.json";

export const SUMMARY_NAME = "summary.md";
/** People keep notes under that name too, so only a file that ends with this is ever replaced. */
export const SUMMARY_MARK =
  "<!-- Written by tokenfleet. Remove this line to keep your changes. -->";

/** The file that holds what has changed since the checkpoint at this path was written. */
export function changesOf(checkpoint: string): string {
  return checkpoint.replace(/\.json$/, "") + ".changes.jsonl";
}

export function jsonFile(name: string, content: unknown): ReportFile {
  return { name, text: `${JSON.stringify(content, null, 2)}\n` };
}
