import type { z } from "zod";
import { breakersSection, fleetSection, thresholdsSection } from "./control_sections.ts";
import { type Data, dataSection } from "./data_section.ts";
import { experimentSection } from "./values/experiment_section.ts";
import { plainText, section } from "./values/fields.ts";
import { loadSection } from "./load_section.ts";
import {
  goodputSection,
  metricsSection,
  reportSection,
  storageSection,
} from "./result_sections.ts";
import { apiSection, serverSection, tokenizerSection } from "./server_section.ts";
import { workloadsSection } from "./mix/workload_section.ts";

/** Each key checked alone. */
export const writtenPlan = section({
  label: plainText.max(200).optional().describe("A name for the run, shown with its results."),
  server: serverSection.prefault({}).describe("The server under test."),
  api: apiSection.prefault({}).describe("The form of the requests."),
  tokenizer: tokenizerSection.prefault({}).describe("How tokens are counted."),
  data: dataSection.prefault({}).describe("The prompts."),
  workloads: workloadsSection({
    server: serverSection,
    api: apiSection,
    tokenizer: tokenizerSection,
    data: dataSection,
    goodput: goodputSection,
  }).optional().describe(
    "A list of [kinds of traffic](mixes.md) to send at once. Each inherits the plan's " +
      "`server`, `api`, `tokenizer` and `data`.",
  ),
  load: loadSection.prefault({}).describe("When requests are sent."),
  fleet: fleetSection.prefault({}).describe("The agents that send the requests."),
  thresholds: thresholdsSection.default(() => [])
    .describe(
      "A list of [conditions](#writing-a-threshold), such as `ttft.p99 < 500ms`, that must " +
        "hold in every stage except warm-ups.",
    ),
  circuit_breakers: breakersSection.default(() => []).describe("Rules that stop a run early."),
  experiment: experimentSection.optional()
    .describe("Runs the plan [many times, with changes](experiments.md)."),
  metrics: metricsSection.optional().describe("The server's own metrics."),
  report: reportSection.prefault({}).describe("What the report holds."),
  storage: storageSection.prefault({}).describe("Where the report goes."),
});

export type WrittenPlan = z.output<typeof writtenPlan>;

export type PlannedWorkload =
  & Omit<NonNullable<WrittenPlan["workloads"]>[number], "data">
  & { data: Data };

/** A checked plan with its defaults filled in. It is valid input, and parses to itself. */
export type Plan = Omit<WrittenPlan, "data" | "workloads" | "experiment"> & {
  data: Data;
  workloads?: PlannedWorkload[];
};
