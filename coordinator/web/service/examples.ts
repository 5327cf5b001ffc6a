// The example plans that come with tokenfleet, as far as they can run under the operator's limits.
import { readdir, readFile } from "node:fs/promises";
import { InputError } from "../../../shared/errors.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import type { Limits } from "./confine.ts";
import { plansOf, readSubmitted } from "./submitted.ts";

const FOLDER = new URL("../../../examples/", import.meta.url);

export interface Example {
  readonly name: string;
  readonly description: string;
  readonly plan: string;
}

/** The first sentence of the comment that the file opens with. */
function descriptionOf(text: string): string {
  const comment = /^(#.*\n)*/.exec(text)![0].replace(/^# */gm, "").replace(/\s+/g, " ");
  return /^.*?[.?](?= |$)/.exec(comment)?.[0] ?? comment.trim();
}

async function canRun(text: string, limits: Limits): Promise<boolean> {
  try {
    const plans = plansOf(await readSubmitted({ text }, limits.reports, limits));
    const workloads = plans.flatMap(workloadsOf).map(({ plan }) => plan);
    // The simulator listens on this machine alone, and the agents that are started here have one region.
    return limits.maxLocalAgents === null
      ? workloads.every(({ server }) => server.type !== "mock")
      : workloads.every(({ fleet }) => fleet.regions === undefined);
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}

export async function runnableExamples(limits: Limits): Promise<Example[]> {
  const examples: Example[] = [];
  for (const file of (await readdir(FOLDER)).filter((name) => name.endsWith(".yaml")).sort()) {
    const plan = (await readFile(new URL(file, FOLDER), "utf8")).replaceAll("\r\n", "\n");
    if (!await canRun(plan, limits)) continue;
    examples.push({ name: file.replace(/\.yaml$/, ""), description: descriptionOf(plan), plan });
  }
  return examples;
}
