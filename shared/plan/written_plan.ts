import type { z } from "zod";
import { breakersSection, fleetSection, thresholdsSection } from "./control_sections.ts";
import { type Data, dataSection } from "./data_section.ts";
import { plainText, section } from "./values/fields.ts";
import { loadSection } from "./load_section.ts";
import { metricsSection, reportSection, storageSection } from "./result_sections.ts";
import { apiSection, serverSection, tokenizerSection } from "./server_section.ts";

/** Each key checked alone. */
export const writtenPlan = section({
  label: plainText.max(200).optional().describe("A name for the run, shown with its results."),
  server: serverSection.prefault({}).describe("The server under test."),
  api: apiSection.prefault({}).describe("The form of the requests."),
  tokenizer: tokenizerSection.prefault({}).describe("How tokens are counted."),
  data: dataSection.prefault({}).describe("The prompts."),
  load: loadSection.prefault({}).describe("When requests are sent."),
  fleet: fleetSection.prefault({}).describe("The agents that send them."),
  thresholds: thresholdsSection.default(() => [])
    .describe("Conditions such as `ttft.p99 < 500ms`, to hold in every stage but warm-ups."),
  circuit_breakers: breakersSection.default(() => []).describe("Rules that stop a run early."),
  metrics: metricsSection.optional().describe("The server's own metrics."),
  report: reportSection.prefault({}).describe("What the report holds."),
  storage: storageSection.prefault({}).describe("Where the report goes."),
});

export type WrittenPlan = z.output<typeof writtenPlan>;

/** A checked plan with its defaults filled in. It is valid input, and parses to itself. */
export type Plan = Omit<WrittenPlan, "data"> & { data: Data };
