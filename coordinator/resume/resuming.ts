import { existsSync } from "node:fs";
import { join } from "node:path";
import { freshSeed } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { LOG_NAMES } from "../formats/record_log.ts";
import { REPORT_NAME } from "../formats/report_file.ts";
import { findingsOf } from "../judge/unjudged_parts.ts";
import { amended } from "../plan/ignored_keys.ts";
import type { Earlier } from "../results/earlier.ts";
import type { RunState } from "../results/run_state.ts";
import { ReportFolder } from "../store/folder.ts";
import { BATCH_NAME } from "../store/own_files.ts";
import type { CutRun } from "./cut_run.ts";
import { requireSameInputs } from "./inputs.ts";
import { resumedText, resumeWarnings } from "./notes.ts";
import { freeNumber, keptName, takeOver } from "./take_over.ts";

/** What a resumed run does that a new one does not. */
export class Resuming {
  readonly cut: CutRun;
  /** With a new salt, so that no text of the cut stage is in the server's cache. */
  readonly plan: Plan;
  readonly earlier: Earlier;
  readonly folder: ReportFolder;
  /** Until then, nothing in the folder has changed. */
  hasBegun = false;
  readonly #number: number;

  constructor(cut: CutRun, plan: Plan) {
    const { folder, prefix, report, finished } = cut;
    const salt = freshSeed();
    this.cut = cut;
    this.plan = amended(plan, { load: { ...plan.load, salt } });
    this.folder = new ReportFolder(
      { path: folder, created: undefined, release: cut.release },
      prefix,
    );
    this.#number = freeNumber(folder, prefix + REPORT_NAME);
    const resumes = [...report.resumes ?? [], {
      at: new Date().toISOString(),
      stage: finished.stages.length,
      salt,
      earlier_report: keptName(prefix + REPORT_NAME, this.#number),
    }];
    // These are of the try that was cut, and no longer hold.
    const events = finished.events.filter(({ type }) => type !== "interrupted");
    this.earlier = { ...finished, events, id: report.id, salt: report.plan.load.salt, resumes };
  }

  /** The report's files that an earlier try began. */
  get continuedFiles(): string[] {
    return [BATCH_NAME, ...Object.values(LOG_NAMES)]
      .map((name) => join(this.folder.path, this.cut.prefix + name)).filter(existsSync);
  }

  /** Call once the run is prepared, so that one that cannot start leaves the folder as it was. */
  async begin(state: RunState): Promise<void> {
    requireSameInputs(this.cut.report, state.record());
    await takeOver(this.cut, this.folder, this.#number);
    this.hasBegun = true;
    state.event("resumed", `${resumedText(this.cut)}.`);
    state.warn(...resumeWarnings(this.cut, this.plan, findingsOf(state.record())));
  }
}
