import { stringify } from "yaml";
import { storageSection } from "../../shared/plan/result_sections.ts";
import { forAnotherRun } from "../data/salt.ts";
import { type Found, foundComments } from "../plan/saved_config.ts";
import type { Report, ReportWorkload } from "../report/schema.ts";
import type { ReportFile } from "./report_file.ts";

type Findings = Pick<ReportWorkload, "servers" | "tokenizer" | "input_files">;

export function foundOf({ servers, tokenizer, input_files }: Findings, workload?: string): Found {
  const distinct = (names: string[]): string[] => [...new Set(names)].sort();
  return {
    workload,
    models: distinct(servers.map(({ model }) => model)),
    servers: distinct(servers.map(({ dialect, version }) => `${dialect} ${version ?? ""}`.trim())),
    tokenizer: tokenizer &&
      {
        source: tokenizer.source,
        revision: tokenizer.revision,
        sha256: tokenizer.fingerprint.sha256,
      },
    input_files,
  };
}

export function configFile(report: Report): ReportFile[] {
  const plan = forAnotherRun(report.plan);
  // The run's own folder is taken, and another machine does not have it.
  const { path } = storageSection.parse({}).local_storage;
  const storage = { ...plan.storage, local_storage: { ...plan.storage.local_storage, path } };
  const found = report.workloads
    ? Object.entries(report.workloads).map(([name, own]) => foundOf(own, name))
    : [foundOf(report)];
  const text = stringify({ ...plan, storage }, { aliasDuplicateObjects: false });
  return [{ name: "config.yaml", text: text + foundComments(found) }];
}
