// Which keys of the top-level `data` a workload takes. It works on what was written, unchecked.
import { isMap } from "../../collections.ts";
import { MULTIMODAL_TYPES, SINGLE_TEXT_TYPES } from "../values/data_types.ts";
import { withoutNulls } from "../values/fields.ts";

type Keys = Record<string, unknown>;

/** What the plan's data section knows of its types. */
export interface DataTypes {
  impliedBy(data: Keys): string;
  readonly datasets: readonly string[];
}

const LENGTHS = ["input_distribution", "output_distribution"];
const FIT_EVERY_TYPE = ["truncation", "cache_bust", "batch_size", "query_tokens"];
const DESCRIBE_PATH = ["subset", "split", "format", "columns"];

/** Lengths and a trace go with several types. Any other key that implies a type is decisive. */
function typeOf(top: Keys, own: Keys, topType: string, types: DataTypes): string {
  if (typeof own.type === "string") return own.type;
  const implied = types.impliedBy(own);
  if (implied === "mock") return topType;
  if (implied === "random") return topType === "mock" && !top.type ? implied : topType;
  return implied === "file" && types.datasets.includes(topType) ? topType : implied;
}

function fits(key: string, from: string, to: string, { datasets }: DataTypes): boolean {
  if (from === to || key === to || FIT_EVERY_TYPE.includes(key)) return true;
  const areBoth = (family: readonly string[]): boolean =>
    family.includes(from) && family.includes(to);
  // They are what generated prompts draw from, but filters on the rows of a dataset.
  if (LENGTHS.includes(key)) return areBoth(SINGLE_TEXT_TYPES) || areBoth(datasets);
  if (key === "multimodal") return areBoth(MULTIMODAL_TYPES);
  return key === "trace" && areBoth(SINGLE_TEXT_TYPES);
}

function isDisplaced(key: string, top: Keys, own: Keys): boolean {
  if (DESCRIBE_PATH.includes(key)) return Boolean(own.path && top.path && own.path !== top.path);
  if (key === "trace") return "input_distribution" in own;
  return key === "input_distribution" && "trace" in own;
}

/** A workload's data with its defaults. A distribution is replaced whole, and a section by key. */
function inheritedData(top: Keys, own: Keys, types: DataTypes): Keys {
  const topType = typeof top.type === "string" ? top.type : types.impliedBy(top);
  const type = typeOf(top, own, topType, types);
  const taken = Object.entries(top)
    .filter(([key]) => fits(key, topType, type, types) && !isDisplaced(key, top, own));
  const merged = taken.flatMap(([key, value]) =>
    isMap(value) && isMap(own[key]) && !LENGTHS.includes(key)
      ? [[key, { ...value, ...withoutNulls(own[key]) as Keys }]]
      : []
  );
  return { ...Object.fromEntries(taken), type, ...own, ...Object.fromEntries(merged) };
}

/**
 * Moves the top-level `data` into the workloads. If it stayed, its defaults would be filled in, and
 * the workloads would inherit those too when the saved plan is read again.
 */
export function withDataInWorkloads(written: unknown, types: DataTypes): unknown {
  if (!isMap(written) || !Array.isArray(written.workloads)) return written;
  const { data, ...rest } = written;
  const top = withoutNulls(data ?? {});
  if (!isMap(top)) return written;
  const workloads = written.workloads.map((workload: unknown) => {
    const own = isMap(workload) && withoutNulls(workload.data ?? {});
    if (!isMap(workload) || !isMap(own)) return workload;
    return { ...workload, data: inheritedData(top, own, types) };
  });
  return { ...rest, workloads };
}
