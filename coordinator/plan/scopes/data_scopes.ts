import { runsSessions } from "../../../shared/plan/load_section.ts";
import { leavesInputsOpen, readsDataset } from "../../../shared/plan/traits.ts";
import { takesMessages } from "../../../shared/plan/values/apis.ts";
import { SINGLE_TEXT_TYPES } from "../../../shared/plan/values/data_types.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import {
  type Distribution,
  distribution,
} from "../../../shared/plan/values/distribution_schema.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { beside, nowhere, type Scope, type Setting } from "./scope.ts";

/** Stands, in a scope's keys, for every key that takes a distribution. */
export const ANY_DISTRIBUTION = "DISTRIBUTION";

function isRandom({ data }: Plan): boolean {
  return SINGLE_TEXT_TYPES.includes(data.type);
}

function distributionAround({ path, written }: Setting): Distribution {
  return distribution.parse(written(...path.slice(0, -1)));
}

/** Whether the field holds what it would if left out, or else the one value that is drawn. */
function isFilledIn(setting: Setting): boolean {
  const { path, value } = setting;
  const around = distributionAround(setting);
  const [field, only] = [path.at(-1) as keyof Distribution, constantOf(around)];
  if (field === "mean" && value === (around.min + around.max) / 2) return true;
  if (only !== null && value === (["min", "max"].includes(field) ? around.mean : 0)) return true;
  return value === distribution.parse({})[field];
}

function inDistributions(
  fields: string[],
  rule: string,
  applies: (around: Distribution) => boolean,
): Scope {
  return {
    keys: fields.map((field) => `${ANY_DISTRIBUTION}.${field}`),
    rule,
    applies: (setting) => applies(distributionAround(setting)),
    asksNothing: isFilledIn,
  };
}

function shapeKeys(side: "input" | "output"): string[] {
  return ["type", "mean", "std_dev", "variance", "skew"]
    .map((field) => `data.${side}_distribution.${field}`);
}

function isConstant(setting: Setting): boolean {
  return constantOf(distributionAround(setting)) !== null;
}

function takesOutputsFromRows(setting: Setting): boolean {
  return readsDataset(setting) && (setting.data.type !== "file" || !!setting.rowsHaveOutputs);
}

export const DATA_SCOPES: readonly Scope[] = [
  {
    keys: ["data.format", "data.columns"],
    rule: "only a dataset is read by format and column",
    applies: readsDataset,
  },
  {
    keys: ["data.subset", "data.split"],
    rule: "only a dataset has subsets and splits",
    applies: readsDataset,
  },
  {
    keys: ["data.columns.answer", "data.columns.output_tokens"],
    rule: "a fixed `data.output_distribution` sets the length of every reply",
    applies: ({ data }) => constantOf(data.output_distribution) === null,
  },
  {
    keys: ["data.prefix_hit_rate"],
    rule: "only `data.type: random` is given a common opening",
    applies: ({ data }) => data.type === "random",
  },
  {
    keys: ["data.corpus_file_path"],
    rule: "only `data.type: synthetic` cuts prompts from a text",
    applies: ({ data }) => data.type === "synthetic",
  },
  {
    keys: ["data.shared_prefix", "data.conversation_replay", "data.visionarena"],
    rule: "the section is read only by the `data.type` of its name",
    applies: ({ data, path }) => data.type === path[1],
  },
  {
    keys: ["data.visionarena.hf_dataset_name"],
    rule: "`data.path` takes its place",
    applies: ({ data }) => data.path === undefined,
  },
  {
    keys: ["data.visionarena.hf_split"],
    rule: "`data.split` or `hf_data_files` takes its place",
    applies: ({ data }) => (data.split ?? data.visionarena?.hf_data_files) === undefined,
  },
  {
    keys: ["data.input_distribution", "data.output_distribution"],
    rule: "`shared_prefix`, `conversation_replay` and agent traces have lengths of their own",
    applies: (plan) => isRandom(plan) || readsDataset(plan),
  },
  {
    keys: ["data.input_distribution", "data.output_distribution"],
    rule: "`data.trace` gives the lengths of generated prompts and their replies",
    applies: (setting) =>
      !(isRandom(setting) && setting.data.trace) ||
      (setting.path[1] === "output_distribution" && setting.rowsHaveOutputs === false),
  },
  {
    keys: ["data.trace"],
    rule: "it gives lengths only to `random`, `synthetic` and `mock` data, and arrivals only to " +
      "a `trace_replay` without `load.trace`",
    applies: (plan) => isRandom(plan) || plan.load.trace?.file === plan.data.trace?.file,
  },
  {
    keys: ["data.trace.time_unit"],
    rule:
      "only the trace whose arrivals `trace_replay` follows, or whose sessions are run, is timed",
    applies: ({ load, data }) => runsSessions(load) || load.trace?.file === data.trace?.file,
  },
  {
    keys: ["load.trace.block_size"],
    rule: "only a trace that gives generated prompts their lengths has its blocks read",
    applies: (plan) =>
      isRandom(plan) && (plan.data.trace?.file === plan.load.trace?.file || leavesInputsOpen(plan)),
  },
  {
    keys: ["data.trace.speed"],
    rule: "only the trace whose arrivals `trace_replay` follows has a speed",
    applies: ({ load, value }) => load.trace?.speed === value,
  },
  {
    keys: ["data.truncation"],
    rule: "`left` and `drop` are for a dataset's rows, and generated prompts are built shorter",
    applies: (setting) => readsDataset(setting) || setting.value === "error",
  },
  {
    keys: ["data.use_chat_template"],
    rule: "in an API that takes messages, the server applies the template itself",
    applies: ({ api }) => !takesMessages(api),
  },
  {
    keys: ["data.shared_prefix.question_len"],
    rule: "`question_distribution` takes its place",
    applies: (setting) => beside(setting, "question_distribution") === undefined,
  },
  {
    keys: ["data.shared_prefix.output_len"],
    rule: "`output_distribution` in the same section takes its place",
    applies: (setting) => beside(setting, "output_distribution") === undefined,
  },
  {
    keys: ["data", "data.shared_prefix"].flatMap((section) =>
      ["image.resolutions", "image.representation", "video.profiles", "audio.durations"]
        .map((key) => `${section}.multimodal.${key}`)
    ),
    rule: "`files` are sent as they are",
    applies: (setting) => beside(setting, "files") === undefined,
  },
  {
    keys: shapeKeys("input"),
    rule: "a dataset's prompts are only filtered by `min` and `max`, or cut to one fixed length",
    applies: (setting) => !readsDataset(setting) || isConstant(setting),
    asksNothing: isFilledIn,
  },
  {
    keys: shapeKeys("output"),
    rule: "rows that hold an answer or an output length are only filtered by `min` and `max`, " +
      "or given one fixed length",
    applies: (setting) => !takesOutputsFromRows(setting) || isConstant(setting),
    asksNothing: isFilledIn,
  },
  inDistributions(["min", "max"], "a `fixed` value is not clamped", ({ type }) => type !== "fixed"),
  inDistributions(
    ["mean"],
    "a `uniform` distribution, or one whose `min` equals its `max`, uses only its bounds",
    ({ type, min, max }) => type === "fixed" || (type !== "uniform" && min < max),
  ),
  inDistributions(
    ["std_dev", "variance"],
    "only `normal`, `skew_normal` and `lognormal` take a spread, and only with `min` below `max`",
    ({ type, min, max }) => type.endsWith("normal") && min < max,
  ),
  inDistributions(
    ["skew"],
    "only `skew_normal` is skewed, and only with `min` below `max`",
    ({ type, min, max }) => type === "skew_normal" && min < max,
  ),
  {
    keys: [`${ANY_DISTRIBUTION}.total_count`],
    rule: "lengths are drawn as they are needed",
    applies: nowhere,
    asksNothing: ({ isSaved }) => isSaved,
  },
];
