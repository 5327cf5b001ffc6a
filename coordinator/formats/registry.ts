import type { Report } from "../report/schema.ts";
import { configFile } from "./config_file.ts";
import { lifecycleFiles } from "./inference_perf.ts";
import { prometheusFiles } from "./prometheus_files.ts";
import type { ReportFile } from "./report_file.ts";
import { reportPage } from "./report_page.ts";
import { sessionFiles } from "./session_files.ts";
import { stageRowsFile } from "./stage_rows.ts";
import { summaryCsv } from "./summary_csv.ts";
import { summaryMarkdown } from "./summary_markdown.ts";

/** Everything that is made from report.json alone. */
export const DERIVED_FILES: readonly ((report: Report) => ReportFile[] | Promise<ReportFile[]>)[] =
  [
    lifecycleFiles,
    sessionFiles,
    configFile,
    summaryCsv,
    summaryMarkdown,
    prometheusFiles,
    stageRowsFile,
    reportPage,
  ];

/** Matches the name of any of them but summary.md, so that a run never replaces a file it did not write. */
export const DERIVED_NAME =
  /^(config\.yaml|(summary|by_turn|by_input_tokens)\.csv|report\.html|stages\.jsonl|(summary|stage_\d+|adapter_.*)_(lifecycle|session_lifecycle|prometheus)_metrics\.json)$/;
