// What to tell the author of a mix about the keys that its workloads inherit, or do not.
import { isDeepStrictEqual } from "node:util";
import { mapOf } from "../../shared/json.ts";
import { type Plan, withInheritedData } from "../../shared/plan/schema.ts";
import { withReplayDefaults } from "../../shared/plan/replay_rules.ts";
import type { Problem } from "../../shared/plan/values/fields.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { withApiOfUrls } from "../../shared/plan/values/server_url.ts";
import { withheldFrom } from "../../shared/plan/workloads.ts";
import { isMap } from "../../shared/collections.ts";
import type { Warning } from "../../shared/warning.ts";
import { shownKey, valueAt } from "./key_paths.ts";
import { isDefault } from "./shape.ts";

const SECTIONS = ["server", "api", "tokenizer", "data"];
/** Their entries are inherited one by one. */
const MAPS = ["headers", "extra_body"];

function sectionAt(tree: unknown, ...path: KeyPath): Record<string, unknown> {
  return mapOf(valueAt(tree, path));
}

/** Gives each written workload what its own URL and data imply, as a plain plan gets it. */
export function withImpliedInWorkloads(written: unknown): unknown {
  const mix = withInheritedData(written);
  if (!isMap(mix) || !Array.isArray(mix.workloads)) return mix;
  const workloads = mix.workloads.map((own: unknown) => {
    if (!isMap(own) || !isMap(own.server ?? {}) || !isMap(own.api ?? {})) return own;
    // An address that ends in an endpoint says more than the top level's type does.
    const { server, api } = withApiOfUrls({ server: own.server, api: own.api }) as typeof own;
    const setsEos = valueAt(mix, ["server", "ignore_eos"]) !== undefined;
    const replaying = withReplayDefaults({ server, data: own.data }) as typeof own;
    return { ...own, api, server: setsEos ? server : replaying.server };
  });
  return { ...mix, workloads };
}

/**
 * Moves a workload's problem to the top level if the value was inherited from there. `isOfValue`
 * says that the value would be wrong in any workload, so none is named.
 */
export function placedInMix(written: unknown, problem: Problem, isOfValue: boolean): Problem {
  const [list, index, ...path] = problem.path;
  if (list !== "workloads" || !SECTIONS.includes(String(path[0]))) return problem;
  const isInherited = (length: number): boolean =>
    valueAt(written, problem.path.slice(0, length + 2)) === undefined &&
    valueAt(written, path.slice(0, length)) !== undefined;
  if (!isInherited(2) && !isInherited(path.length)) return problem;
  const name = valueAt(written, [list, index!, "name"]);
  const isOfAll = isOfValue || typeof name !== "string";
  return { path, message: problem.message + (isOfAll ? "" : ` (in the workload ${name})`) };
}

/** A workload as it would have been written by itself. */
export function writtenWorkload(written: unknown, index: number): unknown {
  const own = sectionAt(withInheritedData(written), "workloads", index);
  const { workloads: _all, ...top } = sectionAt(written);
  const merged = (name: string): Record<string, unknown> => (
    { ...sectionAt(top, name), ...sectionAt(own, name) }
  );
  const data = sectionAt(own, "data");
  const isTyped = valueAt(top, ["data", "type"]) ??
    valueAt(written, ["workloads", index, "data", "type"]);
  return {
    ...top,
    server: merged("server"),
    api: merged("api"),
    tokenizer: merged("tokenizer"),
    data: { ...data, type: isTyped && data.type },
    report: { ...sectionAt(top, "report"), ...isMap(own.goodput) && { goodput: own.goodput } },
  };
}

/** The workloads that do not get the top level's value of a key, by their places. */
function passedBy(written: unknown, plan: Plan, [section, key]: KeyPath): number[] {
  const wanted = valueAt(written, [section!, key!]);
  return [...plan.workloads!.keys()].filter((index) => {
    const got = valueAt(writtenWorkload(written, index), [section!, key!]);
    const isMerged = MAPS.includes(String(key)) ||
      (section === "data" && isMap(got) && isMap(wanted) && !/_distribution$/.test(String(key)));
    return !isMerged && !isDeepStrictEqual(got, wanted);
  });
}

/** `flagAt` gives the flag that set a key, if one did. */
export function inheritanceWarnings(
  plan: Plan,
  written: unknown,
  flagAt?: (path: KeyPath) => string | undefined,
): Warning[] {
  const workloads = plan.workloads!;
  const unused = SECTIONS.flatMap((section) =>
    Object.keys(sectionAt(written, section)).flatMap((key) => {
      const path = [section, key];
      const [passed, flag] = [passedBy(written, plan, path), flagAt?.(path)];
      const names = passed.filter((index) => !flagAt?.(["workloads", index, ...path])).map((
        index,
      ) => workloads[index]!.name);
      if (flag && names.length > 0 && (key !== "type" || section === "api")) {
        return `${flag} sets only the default, and does not reach ${names.join(", ")}: use ` +
          `--workloads.${names[0]}.${section}.${key}.`;
      }
      // A saved plan spells out the defaults, and the address tells where credentials may go.
      const asksNothing = isDefault(valueAt(written, path), path) || key === "base_url" ||
        (section === "data" && valueAt(written, path) === "mock");
      return passed.length === workloads.length && !asksNothing
        ? `${shownKey(path)} has no effect: every workload has its own, or data of another type.`
        : [];
    })
  );
  const withheld = workloads.flatMap((own): Warning | [] => {
    const ownHeaders = Object.keys(own.api?.headers ?? {}).map((name) => name.toLowerCase());
    const keys = withheldFrom(plan, own).filter((path) =>
      valueAt(own, path) === undefined && !ownHeaders.includes(String(path[2]).toLowerCase())
    );
    return keys.length === 0 ? [] : {
      code: "credentials_withheld",
      message: `Workload ${own.name} is on another origin, so it is not sent ` +
        `${keys.map(shownKey).join(" or ")}. If its server needs that, set it in the workload.`,
    };
  });
  if (unused.length === 0) return withheld;
  return [{ code: "key_ignored", message: unused.join(" ") }, ...withheld];
}
