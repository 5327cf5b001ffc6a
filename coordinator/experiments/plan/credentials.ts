// A credential stays with the server that it was written for, as it does in a mix.
import { type Plan, planSchema } from "../../../shared/plan/schema.ts";
import { holdsCredential, isCredentialHeader } from "../../../shared/plan/values/credentials.ts";
import { type KeyPath, textsOf } from "../../../shared/plan/values/marks.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { startsWith, valueAt } from "../../plan/key_paths.ts";
import type { Setting } from "./axes.ts";

/** The origin that what stands at `path` is sent to, if the plan names one. */
function originFor(plan: unknown, path: KeyPath): string | undefined {
  const nearest = path[0] === "workloads"
    ? [...path.slice(0, 2), "server"]
    : path[0] === "fleet"
    ? path.slice(0, 3)
    : ["server"];
  const url = [nearest, ["server"], ["workloads", 0, "server"]]
    .map((holder) => valueAt(plan, [...holder, "base_url"])).find(Boolean);
  return typeof url === "string" ? URL.parse(url.trim())?.origin ?? url : undefined;
}

/** Its keys, and the entries of its headers and bodies that hold one. */
function credentialsOf(plan: Plan): KeyPath[] {
  const keyHeaders = workloadsOf(plan).map((it) => it.plan.server.api_key_header?.toLowerCase());
  const found = textsOf(planSchema, plan, "server_secret", "headers", "body").flatMap(
    ({ text, mark, path, below }): KeyPath[] => {
      const entry = path.slice(0, path.length - below.length + 1);
      const name = String(entry.at(-1));
      const isCredential = mark === "body"
        ? holdsCredential(name, valueAt(plan, entry))
        : mark !== "headers" || isCredentialHeader(name, text) ||
          keyHeaders.includes(name.toLowerCase());
      return isCredential ? [entry] : [];
    },
  );
  return [...new Map(found.map((path) => [path.join("\n"), path])).values()];
}

/**
 * For each cell, the credentials that it would take from the plan to another origin. `base` is the
 * plan without the experiment, with its variables filled in. Where that names no server, they are
 * for the one that all cells name.
 */
export function strayCredentials(
  base: unknown,
  cells: readonly { plan: Plan; leaves: readonly Setting[] }[],
): KeyPath[][] {
  const inherited = cells.map(({ plan, leaves }) =>
    credentialsOf(plan)
      .filter((path) => !leaves.some((own) => startsWith(path, own.path)))
      .map((path) => ({ path, key: path.join("\n"), origin: originFor(plan, path) }))
  );
  const uses = Map.groupBy(inherited.flat(), ({ key }) => key);
  return inherited.map((own) =>
    own.filter(({ path, key, origin }) => {
      const home = originFor(base, path);
      return home ? home !== origin : uses.get(key)!.some((other) => other.origin !== origin);
    }).map(({ path }) => path)
  );
}
