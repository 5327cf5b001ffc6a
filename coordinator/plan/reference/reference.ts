import { SCOPES } from "../ignored_keys.ts";
import { flatten, isDistribution, PLAN_SHAPE, type Shape } from "../shape.ts";
import { SHORT_FLAGS } from "../short_flags.ts";
import { UNSUPPORTED_KEYS } from "../unsupported.ts";

function code(value: unknown): string {
  return `\`${typeof value === "string" ? value : JSON.stringify(value)}\``;
}

function rangeOf({ minimum, exclusiveMinimum, maximum }: Shape): string {
  const shown = (limit: unknown): string => Number(limit).toLocaleString("en-US");
  if (maximum === Number.MAX_SAFE_INTEGER) return "";
  const from = exclusiveMinimum === undefined
    ? shown(minimum)
    : `above ${shown(exclusiveMinimum)}, up`;
  return `, ${from} to ${shown(maximum)}`;
}

function valuesOf(shape: Shape): string {
  if (isDistribution(shape)) return "[distribution](#distributions)";
  if (shape.enum) return shape.enum.map(code).join(", ");
  if (shape.const !== undefined) return code(shape.const);
  if (shape.items) return `list (${valuesOf(flatten(shape.items))})`;
  if (shape.type === "number") return `number${rangeOf(shape)}`;
  if (shape.type === "integer") return `whole number${rangeOf(shape)}`;
  return shape.type === "boolean" ? "`true`, `false`" : shape.type === "string" ? "text" : "map";
}

function defaultOf(shape: Shape, key: string): string {
  const isEmpty = ["{}", "[]", undefined].includes(JSON.stringify(shape.default));
  return isEmpty || key === "base_seed" ? "" : code(shape.default);
}

function rowsBelow(shape: Shape, prefix: string): string[][] {
  const { properties = {}, required = [], items, additionalProperties: others } = shape;
  const choices = shape.oneOf ?? shape.anyOf;
  if (choices) return choices.flatMap((choice) => rowsBelow(choice, prefix));
  if (items) return rowsBelow(items, prefix && `${prefix.slice(0, -1)}[].`);
  if (typeof others === "object") return rowsBelow(others, `${prefix}NAME.`);
  return Object.entries(properties).flatMap(([key, child]) => [
    [
      code(prefix + key),
      valuesOf(flatten(child)),
      required.includes(key) ? "required" : defaultOf(child, key),
      child.description ?? "",
    ],
    ...rowsBelow(child, `${prefix}${key}.`),
  ]);
}

function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join(
    "\n",
  );
}

function keyTable(shape: Shape): string {
  // A workload's sections have the keys of those at the top.
  const isWorkloads = shape === PLAN_SHAPE.properties?.workloads;
  const rows = rowsBelow(shape, "").filter(([key]) => !isWorkloads || !key!.includes("."));
  return rows.length > 0 ? table(["Key", "Values", "Default", "Meaning"], rows) : "";
}

const TABLES: Record<string, () => string> = {
  keys: (): string =>
    Object.entries(PLAN_SHAPE.properties ?? {})
      .map(([key, shape]) => `### ${key}\n\n${shape.description}\n\n${keyTable(shape)}`.trim())
      .join("\n\n"),
  distribution: (): string => keyTable(flatten({ $ref: "Distribution" })),
  flags: (): string =>
    table(
      ["Flag", "Meaning"],
      Object.entries(SHORT_FLAGS)
        .map(([flag, { takes = "", help }]) => [code(`${flag} ${takes}`.trim()), help]),
    ),
  scopes: (): string =>
    table(
      ["Keys", "Limit"],
      SCOPES.map(({ keys, rule }) => [
        keys.map(code).join(", "),
        `${rule[0]!.toUpperCase()}${rule.slice(1)}.`,
      ]),
    ),
  unsupported: (): string =>
    table(
      ["Key", "Note"],
      [...UNSUPPORTED_KEYS].map(([key, { remedy }]) => [code(key.replace(".*", "[]")), remedy]),
    ),
};

const GENERATED =
  /(<!-- generated: (\w+) -->\s+<!-- deno-fmt-ignore-start -->)[^]*?(<!-- deno-fmt-ignore-end -->)/g;

/** Rewrites the marked parts of the plan's reference page from the schema. */
export function withCurrentTables(page: string): string {
  return page.replace(
    GENERATED,
    (_whole: string, start: string, name: string, end: string): string =>
      `${start}\n\n${TABLES[name]!()}\n\n${end}`,
  );
}
