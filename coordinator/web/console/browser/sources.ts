/// <reference lib="dom" />
import type { RunStatus } from "../../runs/shown_run.ts";
import { callApi, explanationOf, runAddress } from "./api.ts";
import { byId, el, fill, fullName } from "./elements.ts";

// The examples and past runs that a plan can start from. An option's value is its plan's route.

const RECENT_RUNS = 20;
export const sourceList = byId<HTMLSelectElement>("source");

export function planRouteOf(id: string): string {
  return `${runAddress(id)}/plan`;
}

async function listSources(): Promise<void> {
  const [examples, runs] = await Promise.all([
    callApi<{ name: string; description: string }[]>("/examples"),
    callApi<RunStatus[]>(`/runs?limit=${RECENT_RUNS}`),
  ]);
  const groups = {
    "Examples": examples.map(({ name, description }) =>
      el("option", { value: `/examples/${encodeURIComponent(name)}`, title: description }, name)
    ),
    "Recent runs": runs.map((run) => el("option", { value: planRouteOf(run.id) }, fullName(run))),
  };
  for (const [label, options] of Object.entries(groups)) {
    if (options.length > 0) sourceList.append(el("optgroup", { label }, options));
  }
}

sourceList.onchange = (): void => fill(byId("source-hint"), sourceList.selectedOptions[0]?.title);
listSources().catch((error) => fill(byId("source-hint"), explanationOf(error)));
