import { isMap } from "../../shared/collections.ts";
import { changedInputs, describeInput } from "../io/input_files.ts";
import { workloadsOf } from "../../shared/plan/workloads.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";
import type { Warning } from "../../shared/warning.ts";
import { formatNames, formatNumber, formatShare, formatStages } from "../report/numbers.ts";
import type { Report, ReportWorkload } from "../report/schema.ts";
import type { ReportResults } from "../report/results_schema.ts";
import { aboutWorkloads } from "../results/workload_state.ts";

/** A plain run, or one workload of a mix. */
type Traffic = ReportResults & Pick<ReportWorkload, "tokenizer" | "input_files">;

const LENGTH_TOLERANCE = 0.02;
const HIT_RATE_TOLERANCE = 0.03;
const MAX_KEYS_NAMED = 6;

/** The parts of a plan that shape the load. Two runs are expected to differ in seed, salt and address. */
function workloadOf(report: Report): unknown {
  // Parsing again gives an older plan the defaults of keys that came after it.
  const plan = planSchema.safeParse(report.plan).data ?? report.plan;
  if (!plan.workloads) return shapingOf(plan);
  const named = plan.workloads.map((
    { name, share },
    at,
  ) => [name, { share, ...shapingOf(workloadsOf(plan)[at]!.plan), load: undefined }]);
  return { workloads: Object.fromEntries(named), load: shapingOf(plan).load };
}

function shapingOf(plan: Plan): Record<string, unknown> {
  const { ignore_eos, extra_body, max_model_len } = plan.server;
  return {
    server: { ignore_eos, extra_body: { ...extra_body, cache_salt: undefined }, max_model_len },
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

/** Old reports have no digests of their input files, and then give no warning. */
function datasets({ input_files: a }: Traffic, { input_files: b }: Traffic): Warning[] {
  return (a && b ? changedInputs(a, b) : []).map(({ role, before, after }) => ({
    code: "datasets_differ",
    message: inEach(`The ${role} files differ:`, describeInput(before), describeInput(after)),
  }));
}

function tokenizers(a: Traffic, b: Traffic): Warning[] {
  const identity = ({ tokenizer }: Traffic): string =>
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
  return [{ code: of === "prompt" ? "prompt_lengths_differ" : "output_lengths_differ", message }];
}

function inEach(what: string, first: string, second: string): string {
  return `${what} ${first} in A, and ${second} in B.`;
}

/** Old reports lack the servers' versions, and then only models and kinds are compared. */
function servers(a: Report, b: Report): Warning[] {
  const hasVersions = [a, b].every((report) => report.servers.every(({ version }) => version));
  const [first, second] = [a, b].map((report) => {
    const names = report.servers.map(({ dialect, version, model }) =>
      `${model} on ${dialect}${hasVersions ? ` ${version}` : ""}`
    );
    return formatNames([...new Set(names)].sort());
  });
  if (first === second || !first || !second) return [];
  return [{ code: "servers_differ", message: inEach("The server is", first, second) }];
}

function hitRateOf({ cache_hit_rate, tokens }: Traffic): number | null {
  if (cache_hit_rate !== undefined) return cache_hit_rate;
  return tokens.cached === null || tokens.input === 0 ? null : tokens.cached / tokens.input;
}

/** Some servers report cached tokens only when there are any. */
function hitRates(a: Traffic, b: Traffic): Warning[] {
  const rates = [hitRateOf(a), hitRateOf(b)];
  if (Math.abs((rates[0] ?? 0) - (rates[1] ?? 0)) <= HIT_RATE_TOLERANCE) return [];
  const [first, second] = rates.map((rate) => rate === null ? "not reported" : formatShare(rate));
  const message = inEach("The cache hit rate is", first!, second!);
  return [{ code: "cache_hit_rates_differ", message }];
}

/** What keeps a setup's figures from being the server's own, or whole. */
export function doubtsAbout(runs: readonly Report[], side: string): Warning[] {
  const name = runs.length > 1 ? `A run of ${side}` : `Run ${side}`;
  const warnings: Warning[] = [];
  const cut = runs.find(({ status }) => status !== "complete");
  if (cut) {
    warnings.push({ code: "run_incomplete", message: `${name} is ${cut.status}. ${cut.verdict}` });
  }
  const limited = runs.map(({ stages }) =>
    stages.filter((one) => one.client_limited && !one.warmup)
  )
    .find((stages) => stages.length > 0);
  if (limited) {
    const message = `${name} was client-limited in ${formatStages(limited)}.`;
    warnings.push({ code: "client_limited", message });
  }
  return warnings;
}

/** Between two mixes, each workload that both have is looked at by itself. */
function inTraffic(a: Report, b: Report, find: (a: Traffic, b: Traffic) => Warning[]): Warning[] {
  const whole = ({ summary, tokenizer, input_files }: Report): Traffic => (
    { ...summary, tokenizer, input_files }
  );
  if (!a.workloads || !b.workloads) return find(whole(a), whole(b));
  const others = new Map(Object.entries(b.workloads));
  return Object.entries(a.workloads).flatMap(([name, own]) =>
    (others.has(name) ? find(own, others.get(name)!) : [])
      .map(({ code, message }) => ({ code, message: aboutWorkloads([name], message) }))
  );
}

/** What else could explain a change between two runs. */
export function differencesBetween(a: Report, b: Report): Warning[] {
  return [
    ...plans(a, b),
    ...servers(a, b),
    ...inTraffic(a, b, datasets),
    ...inTraffic(a, b, tokenizers),
    ...lengths(a, b, "prompt"),
    ...lengths(a, b, "output"),
    ...inTraffic(a, b, hitRates),
  ];
}
