import { InputError } from "../../shared/errors.ts";
import { printable } from "../../shared/text.ts";
import { changedInputs, describeInput } from "../io/input_files.ts";
import { findingsOf } from "../judge/unjudged_parts.ts";
import type { Report } from "../report/schema.ts";
import type { RunRecord } from "../results/record.ts";

/** Throws unless the files and the tokenizers that `now` has read are those of the report. */
export function requireSameInputs(report: Report, now: RunRecord): void {
  const pairs = now.workloads?.map((own) =>
    [report.workloads?.[own.name], { ...now, ...own }] as const
  );
  for (const [before, record] of pairs ?? [[report, now]]) {
    const after = findingsOf(record);
    const [file] = before?.input_files
      ? changedInputs(before.input_files, after.input_files ?? [])
      : [];
    const [was, is] = [before?.tokenizer, after.tokenizer];
    const change = file
      ? `The ${file.role} file has changed: it was ${describeInput(file.before)}, and is ${
        describeInput(file.after)
      }.`
      : was && is && was.fingerprint.sha256 !== is.fingerprint.sha256 &&
        `The tokenizer ${is.source} has changed.`;
    if (!change) continue;
    throw new InputError(printable(`${change} Put it back to resume, or start a new run.`));
  }
}
