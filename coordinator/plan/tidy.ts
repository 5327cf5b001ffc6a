import { isMap } from "../../shared/collections.ts";
import { MEDIA_KINDS } from "../../shared/content/media.ts";
import type { Environment } from "../../shared/environment.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { REDACTED } from "../../shared/text.ts";
import { MAX_DEPTH } from "./document.ts";
import { shownKey } from "./key_paths.ts";
import { type Finding, MAX_PROBLEMS_SHOWN, nearest, unknownKey } from "./problems.ts";
import { childOf, isDistribution, PLAN_SHAPE, type Shape, shapeAt } from "./shape.ts";
import { patternOf, unsupportedKey, unsupportedText } from "./unsupported.ts";

const VARIABLE = /\$(\$?)\{(\w+)\}/g;
const NUMBER = /^[+-]?(\d[\d_]*(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** Text from a flag, a variable or quotes, as the type that its key takes. */
function typed(text: string, shape: Shape): unknown {
  const word = text.trim().toLowerCase();
  if (shape.type === "boolean") {
    // inference-perf reads YAML 1.1, where all of these are booleans.
    if (["true", "yes", "on"].includes(word)) return true;
    if (["false", "no", "off"].includes(word)) return false;
  }
  const takesNumber = shape.type === "number" || shape.type === "integer" || isDistribution(shape);
  if (takesNumber && NUMBER.test(word)) return Number(word.replaceAll("_", ""));
  return shape.enum?.find((choice) => String(choice).toLowerCase() === word) ?? text;
}

/** An empty value at these keys says something: "with the defaults", or "none". */
const MEANT_WHEN_EMPTY = [
  "api.response_format.json_schema",
  "data.conversation_replay",
  "data.shared_prefix",
  ...["data", "data.shared_prefix"]
    .flatMap((section) => MEDIA_KINDS.map((kind) => `${section}.multimodal.${kind}`)),
  "load.stages.*.shares",
  "load.search",
  "workloads",
  "report.request_lifecycle.percentiles",
];

function isMisspelt(path: KeyPath): boolean {
  if (shapeAt(path) || unsupportedKey(path)) return false;
  const valid = Object.keys(shapeAt(path.slice(0, -1))?.properties ?? {});
  return nearest(String(path.at(-1)), valid) !== undefined;
}

/** Whether a key of a section asks for nothing. It may be unknown, as a later inference-perf's is. */
function isEmpty(value: unknown, path: KeyPath): boolean {
  if (isMisspelt(path)) return false;
  if (value === null || value === undefined) return true;
  const shape = shapeAt(path);
  if (typeof value !== "object") return value === "" && shape === undefined;
  const isMeant = MEANT_WHEN_EMPTY.includes(patternOf(path)) ||
    isDistribution(shape ?? {});
  if (isMeant || path.length > MAX_DEPTH) return false;
  // In a list, or a map of free names, every entry counts.
  const hasKeys = isMap(value) && (shape === undefined || shape.properties !== undefined);
  return Object.entries(value).every(([key, item]) => hasKeys && isEmpty(item, [...path, key]));
}

class Tidier {
  readonly findings: Finding[] = [];

  constructor(readonly env: Environment | null, readonly isSaved: boolean) {}

  #report(path: KeyPath, message: string): void {
    this.findings.push({ path, message, explains: path });
  }

  value(value: unknown, shape: Shape, path: KeyPath): unknown {
    if (path.length > MAX_DEPTH) {
      this.#report(path.slice(0, 3), `is nested more than ${MAX_DEPTH} deep`);
      return null;
    }
    if (typeof value === "string") {
      const standsForList = shape.items?.type === "string";
      return standsForList ? this.value([value], shape, path) : this.#text(value, shape, path);
    }
    if (typeof value === "number" && !Number.isFinite(value)) this.#report(path, "must be finite");
    if (typeof value === "number" && shape.type === "string") return String(value);
    if (Array.isArray(value) && childOf(shape, 0) && shape.type !== "object") {
      return value.map((item, index) => this.value(item, childOf(shape, 0)!, [...path, index]));
    }
    return isMap(value) && (shape.type ?? "object") === "object"
      ? this.#map(value, shape, path)
      : value;
  }

  #map(map: Record<string, unknown>, shape: Shape, parent: KeyPath): Record<string, unknown> {
    const kept: [string, unknown][] = [];
    for (const [key, value] of Object.entries(map)) {
      const path = [...parent, key];
      const child = childOf(shape, key);
      const isUnknownSection = !child && parent.length === 0 && !this.isSaved;
      if (shape.properties && !isUnknownSection && isEmpty(value, path)) continue;
      if (child) kept.push([key, this.value(value, child, path)]);
      else if (parent.length > 0 || key !== "$schema") this.#reject(parent, key, value);
    }
    return Object.fromEntries(kept);
  }

  #reject(parent: KeyPath, key: string, value: unknown): void {
    const known = unsupportedKey([...parent, key]);
    // To look for the key that was meant is costly, and those past the first few are only counted.
    if (!known && this.findings.length >= MAX_PROBLEMS_SHOWN) this.#report([...parent, key], "");
    else if (!known) this.findings.push(unknownKey(parent, key));
    else if (!known.harmless?.(value)) {
      const message = `is an inference-perf key that is not supported: ${known.remedy}`;
      // In a stage, or for Prometheus, such a key stands in for ones that are then missing.
      const explains = parent.length > 1 ? parent : undefined;
      this.findings.push({ path: [...parent, key], message, explains });
    }
  }

  #text(written: string, shape: Shape, path: KeyPath): unknown {
    const text = written.replace(
      VARIABLE,
      (whole: string, escaped: string, name: string): string =>
        escaped ? whole.slice(1) : this.#variable(name, path),
    );
    if (text.includes(REDACTED)) {
      const flag = `--${shownKey(path).replace(/\[(\d+)\]/g, ".$1")}`;
      const otherwise = this.env ? `, use \${NAME}, or pass ${flag}` : "";
      this.#report(path, `was saved as ${REDACTED}: fill it in${otherwise}`);
    }
    const refusal = unsupportedText(path, text);
    if (refusal) this.#report(path, refusal);
    return typed(text, shape);
  }

  #variable(name: string, path: KeyPath): string {
    const value = this.env?.(name);
    if (value !== undefined) return value;
    this.#report(
      path,
      this.env
        ? `uses \${${name}}, which is not set: export it, or write $\${${name}} to mean that text`
        : `uses \${${name}}, but a submitted plan cannot read the environment: give the value`,
    );
    return "";
  }
}

/**
 * Readies what a person wrote for the schema: fills in `${NAME}`, gives text the type of its key,
 * and takes out empty and unknown keys, so that the rest is still checked. `isSaved` says that
 * inference-perf wrote the plan.
 */
export function tidy(
  written: unknown,
  env: Environment | null,
  isSaved: boolean,
): { value: unknown; findings: Finding[] } {
  const tidier = new Tidier(env, isSaved);
  return { value: tidier.value(written, PLAN_SHAPE, []), findings: tidier.findings };
}
