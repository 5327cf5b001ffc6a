import { isDistribution, PLAN_SHAPE, type Shape } from "../shape.ts";
import { UNSUPPORTED_KEYS } from "../unsupported.ts";

const VARIABLE: Shape = { type: "string", pattern: "\\$\\{\\w+\\}" };

function mapValues(
  shapes: Record<string, Shape>,
  change: (shape: Shape, key: string) => Shape,
): Record<string, Shape> {
  return Object.fromEntries(
    Object.entries(shapes).map(([key, shape]) => [key, change(shape, key)]),
  );
}

/** inference-perf saves these keys with harmless values, which an editor should not flag. */
function toleratedIn(prefix: string): Record<string, Shape> {
  const entries = [...UNSUPPORTED_KEYS]
    .filter(([key]) => key.startsWith(prefix) && !key.slice(prefix.length).includes("."))
    .map(([key, { remedy }]) => [
      key.slice(prefix.length),
      { deprecated: true, description: `Not supported: ${remedy}.` },
    ]);
  return Object.fromEntries(entries);
}

function loosenKey(
  { description, default: fallback, shorthand = [], ...shape }: Shape,
  key: string,
  required: boolean,
): Shape {
  const isScalar = ["number", "integer", "boolean"].includes(String(shape.type));
  const others = [
    ...(isScalar || shape.enum || shape.pattern ? [VARIABLE] : []),
    ...shorthand.map((type) => ({ type })),
    ...(required ? [] : [{ type: "null" }]),
  ];
  const loose = loosen(shape, `${key}.`);
  return {
    description,
    // The seed's default is drawn anew each time.
    ...(fallback !== undefined && key !== "load.base_seed" && { default: fallback }),
    ...(others.length > 0 ? { anyOf: [loose, ...others] } : loose),
  };
}

/** Allows what the loader does before the schema sees a plan: nulls, variables, plain numbers. */
function loosen(shape: Shape, prefix: string): Shape {
  const { properties, required = [], items, additionalProperties: others } = shape;
  const loose = { ...shape };
  if (properties) {
    loose.properties = {
      ...mapValues(
        properties,
        (child, key) => loosenKey(child, prefix + key, required.includes(key)),
      ),
      ...toleratedIn(prefix),
    };
  }
  if (items) loose.items = loosen(items, `${prefix}*.`);
  if (typeof others === "object") loose.additionalProperties = loosen(others, `${prefix}*.`);
  if (shape.anyOf) loose.anyOf = shape.anyOf.map((choice) => loosen(choice, prefix));
  if (shape.oneOf) loose.oneOf = shape.oneOf.map((choice) => loosen(choice, prefix));
  return isDistribution(shape)
    ? { anyOf: [{ type: "number", minimum: 0 }, VARIABLE, loose] }
    : loose;
}

/** The JSON Schema that editors use to complete and check a plan. */
export function editorSchema(): Shape {
  const plan = loosen(PLAN_SHAPE, "");
  return {
    title: "tokenfleet plan",
    ...plan,
    properties: { $schema: { type: "string" }, ...plan.properties },
    $defs: mapValues(PLAN_SHAPE.$defs ?? {}, (shape, name) => loosen(shape, `${name}.`)),
  };
}
