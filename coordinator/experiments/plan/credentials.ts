// A credential stays with the server that it was written for.
import { redactPlan } from "../../../shared/plan/safety/secrets.ts";
import { type Plan, planSchema } from "../../../shared/plan/schema.ts";
import { type KeyPath, textsOf } from "../../../shared/plan/values/marks.ts";
import { REDACTED } from "../../../shared/text.ts";
import { valueAt } from "../../plan/draft.ts";
import { startsWith } from "../../plan/problems.ts";
import type { Setting } from "./axes.ts";

/** The origin that what stands at `path` is sent to, if the plan names one. */
function originFor(plan: unknown, path: KeyPath): string | undefined {
  const own = path[0] === "workloads"
    ? [...path.slice(0, 2), "server"]
    : path[0] === "fleet"
    ? path.slice(0, 3)
    : ["server"];
  const url = valueAt(plan, [...own, "base_url"]) ?? valueAt(plan, ["server", "base_url"]);
  return typeof url === "string" ? URL.parse(url.trim())?.origin ?? url : undefined;
}

/**
 * The keys, headers and body fields that a cell would take from the plan to another origin. `base`
 * is the plan without the experiment, and with its variables filled in.
 */
export function strayCredentials(base: unknown, cell: Plan, own: readonly Setting[]): KeyPath[] {
  const redacted = redactPlan(cell);
  const stray = textsOf(planSchema, cell, "server_secret", "headers", "body").filter(({ path }) => {
    const home = originFor(base, path);
    return valueAt(redacted, path) === REDACTED && home !== undefined &&
      home !== originFor(cell, path) && !own.some((setting) => startsWith(path, setting.path));
  });
  // Of a map, the whole entry goes.
  const entries = stray.map(({ path, below }) => path.slice(0, path.length - below.length + 1));
  return [...new Map(entries.map((path) => [path.join("\n"), path])).values()];
}
