import type { Plan } from "../../../shared/plan/schema.ts";
import { printable } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import { foundOf } from "../../formats/config_file.ts";
import { changedInputs, describeInput } from "../../io/input_files.ts";
import { findingsOf } from "../../judge/unjudged_parts.ts";
import { writingOf } from "../../plan/ignored_keys.ts";
import type { Found } from "../../plan/saved_config.ts";
import { formatNames } from "../../report/numbers.ts";
import type { RunRecord } from "../../results/record.ts";
import { aboutWorkloads } from "../../results/workload_state.ts";

function change(what: string, before: string, after: string, remedy: string = ""): string {
  return `${what} ${after}, and the saved run had ${before}. ${remedy}`.trim();
}

function tokenizerText({ tokenizer }: Found): string {
  return tokenizer ? `${tokenizer.source} (sha256 ${tokenizer.sha256.slice(0, 8)})` : "none";
}

function* changesBetween(saved: Found, now: Found): Generator<string> {
  if (saved.models.join() !== now.models.join()) {
    const remedy = "To ask for that one, set server.model_name.";
    yield change("The model is", formatNames(saved.models), formatNames(now.models), remedy);
  }
  // A name with a version and the same name without one count as the same server.
  const extend = (a: string, b: string = ""): boolean => a === b || b.startsWith(`${a} `);
  if (!saved.servers.every((a) => now.servers.some((b) => extend(a, b) || extend(b, a)))) {
    yield change("The server is", formatNames(saved.servers), formatNames(now.servers));
  }
  if (saved.tokenizer?.sha256 !== now.tokenizer?.sha256) {
    const commit = saved.tokenizer?.revision;
    const remedy = commit ? `To use that one, set tokenizer.revision to ${commit}.` : "";
    yield change("The tokenizer is", tokenizerText(saved), tokenizerText(now), remedy);
  }
  const files = saved.input_files ? changedInputs(saved.input_files, now.input_files ?? []) : [];
  for (const { role, before, after } of files) {
    const remedy = before?.revision
      ? `To read that one, write @${before.revision} after the dataset's name.`
      : "";
    yield change(`The ${role} file is`, describeInput(before), describeInput(after), remedy);
  }
}

/** For a plan from a saved config.yaml: how this run is not the one that saved it. */
export function changesSinceSaved(plan: Plan, recordOf: () => RunRecord): Warning[] {
  const { found = [], moved = [] } = writingOf(plan);
  const warnings = moved.map(([from, to]): Warning => (
    { code: "input_moved", message: printable(`${from} does not exist, so ${to} is read.`) }
  ));
  const record = found.length > 0 ? recordOf() : null;
  for (const saved of found) {
    const { workload } = saved;
    const own = record!.workloads?.find(({ name }) => name === workload);
    if (workload === undefined ? record!.workloads : !own) continue;
    for (const text of changesBetween(saved, foundOf(findingsOf({ ...record!, ...own })))) {
      const message = printable(workload === undefined ? text : aboutWorkloads([workload], text));
      warnings.push({ code: "changed_since_saved", message });
    }
  }
  return warnings;
}
