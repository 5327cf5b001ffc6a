import { isMap } from "../../shared/collections.ts";
import type { Warning } from "../../shared/warning.ts";
import { formatNumber, formatStages } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";

const LENGTH_TOLERANCE = 0.02;
const MAX_KEYS_NAMED = 6;

/** The parts of a plan that shape the load. Two runs are expected to differ in seed and address. */
function workloadOf({ plan }: Report): unknown {
  const { ignore_eos, extra_body, max_model_len } = plan.server;
  return {
    server: { ignore_eos, extra_body, max_model_len },
    api: plan.api,
    data: plan.data,
    load: { ...plan.load, base_seed: undefined, salt: undefined },
    report: { goodput: plan.report.goodput },
  };
}

function differingKeys(a: unknown, b: unknown, path: string[]): string[] {
  if (!isMap(a) || !isMap(b)) {
    return JSON.stringify(a) === JSON.stringify(b) ? [] : [path.join(".")];
  }
  const keys = new Set([...Object.keys(a), ...Object.keys(b)]);
  return [...keys].flatMap((key) => differingKeys(a[key], b[key], [...path, key]));
}

function plans(a: Report, b: Report): Warning[] {
  const keys = differingKeys(workloadOf(a), workloadOf(b), []);
  if (keys.length === 0) return [];
  const more = keys.length > MAX_KEYS_NAMED ? ` and ${keys.length - MAX_KEYS_NAMED} more` : "";
  const message = `The plans differ in ${keys.slice(0, MAX_KEYS_NAMED).join(", ")}${more}.`;
  return [{ code: "plans_differ", message }];
}

function tokenizers(a: Report, b: Report): Warning[] {
  const identity = ({ tokenizer }: Report): string =>
    JSON.stringify([tokenizer?.fingerprint.sha256, tokenizer?.fingerprint.probe_ids]);
  if (identity(a) === identity(b)) return [];
  const [first, second] = [a, b].map(({ tokenizer }) =>
    tokenizer ? `${tokenizer.source} (${tokenizer.fingerprint.sha256.slice(0, 8)})` : "none"
  );
  const message = `The tokenizers differ: ${first} in A, ${second} in B.`;
  return [{ code: "tokenizers_differ", message }];
}

function lengths(a: Report, b: Report, of: "prompt" | "output"): Warning[] {
  const metric = of === "prompt" ? "input_tokens" : "output_tokens";
  const [first, second] = [a.summary[metric]?.mean, b.summary[metric]?.mean];
  if (first === undefined || second === undefined) return [];
  if (Math.abs(second - first) <= first * LENGTH_TOLERANCE) return [];
  const message = `The mean ${of} is ${formatNumber(first)} tokens in A and ` +
    `${formatNumber(second)} in B.`;
  return [{ code: `${of}_lengths_differ`, message }];
}

function doubts(report: Report, name: string): Warning[] {
  const warnings: Warning[] = [];
  if (report.status !== "complete") {
    const message = `Run ${name} is ${report.status}. ${report.verdict}`;
    warnings.push({ code: "run_incomplete", message });
  }
  const limited = report.stages.filter((stage) => stage.client_limited && !stage.warmup);
  if (limited.length > 0) {
    const message = `Run ${name} was client-limited in ${formatStages(limited)}.`;
    warnings.push({ code: "client_limited", message });
  }
  return warnings;
}

/** What, apart from the server, could explain a change between two runs. */
export function differencesBetween(a: Report, b: Report): Warning[] {
  return [
    ...doubts(a, "A"),
    ...doubts(b, "B"),
    ...plans(a, b),
    ...tokenizers(a, b),
    ...lengths(a, b, "prompt"),
    ...lengths(a, b, "output"),
  ];
}
