import { readdir, realpath, stat } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, sep } from "node:path";
import type { Environment } from "../../../shared/environment.ts";
import { agentTraceKeys } from "../../../shared/plan/agent_traces/rules.ts";
import { USUAL_DATASETS } from "../../../shared/plan/data_section.ts";
import { type MarkedText, textsOf } from "../../../shared/plan/values/marks.ts";
import { type Plan, planSchema } from "../../../shared/plan/schema.ts";
import { printable } from "../../../shared/text.ts";
import { inputPathsOf } from "../../plan/paths.ts";
import { isLoopbackUrl } from "../http/access.ts";

/** What the operator lets a submitted plan do. */
export interface Limits {
  /** Real paths, like `data`. */
  readonly reports: string;
  readonly data: readonly string[];
  readonly origins: readonly string[];
  /** Null when agents come from a broker. */
  readonly maxLocalAgents: number | null;
}

const NO_HUB = "A submitted plan cannot read from the Hub. Name a file in a --data folder.";

/** What is read beside a tokenizer's file. */
const TOKENIZER_COMPANION = /^(tokenizer|chat_template)/i;

/**
 * All of the environment that a submitted plan's run sees. The Hub is off, and its cache is not
 * the operator's, which holds a token and whatever that token has fetched.
 */
export function confinedEnvironment({ reports }: Limits): Environment {
  const settings = new Map([["HF_HUB_OFFLINE", "1"], ["HF_HOME", join(reports, ".hub")]]);
  return (name) => settings.get(name);
}

async function isInside(path: string, folders: readonly string[]): Promise<boolean> {
  const real = await realpath(path).catch((): null => null);
  return real !== null && folders.map((folder) => relative(folder, real))
    .some((way) => way.split(sep)[0] !== ".." && !isAbsolute(way));
}

/** The other files that reading `path` may open. */
async function companionsOf({ mark, text: path }: MarkedText): Promise<string[]> {
  const isFolder = (await stat(path)).isDirectory();
  const isTokenizer = mark === "tokenizer_path";
  if (!isFolder && !isTokenizer) return [];
  const folder = isFolder ? path : dirname(path);
  return (await readdir(folder, { recursive: !isTokenizer })).filter((name) =>
    !isTokenizer || TOKENIZER_COMPANION.test(name)
  )
    .map((name) => join(folder, name));
}

/** A missing file and a forbidden one get the same words, so a plan cannot probe the disk. */
async function pathProblems(input: MarkedText, { data }: Limits): Promise<string[]> {
  const key = input.path.join(".");
  if (!await isInside(input.text, data)) {
    return [`${key} must name a file or folder that exists under a --data folder.`];
  }
  for (const companion of await companionsOf(input)) {
    if (await isInside(companion, data)) continue;
    return [`${key} takes in a link that leads out of the --data folders.`];
  }
  return [];
}

/** The plan with the addresses that its run will contact, written or implied. */
function asContacted({ server, metrics, ...rest }: Plan, schema: typeof planSchema): Plan {
  const types = (rest.workloads ?? [{ server }]).map((own) => own.server?.type ?? server.type);
  const base_url = types.every((type) => type === "mock") ? undefined : server.base_url;
  const plan = { ...rest, server: { ...server, base_url } };
  if (!metrics) return plan;
  const servers = textsOf(schema, plan, "server_url").map(({ text }) => text);
  const urls = metrics.type === "scrape" ? metrics.scrape.urls ?? servers : [];
  return { ...plan, metrics: { ...metrics, scrape: { ...metrics.scrape, urls } } };
}

function textProblem({ text, mark, path }: MarkedText, { origins }: Limits): string | null {
  const key = path.join(".");
  if (mark === "server_url" || mark === "service_url") {
    const url = new URL(text);
    // Agents may always send to loopback. The coordinator's own calls get no such leave.
    if (origins.includes(url.origin) || (mark === "server_url" && isLoopbackUrl(url))) return null;
    return `${key} would contact ${url.origin}, which the operator has not named with --allow-target.`;
  }
  if (mark === "bucket") {
    return `${key} would use the operator's credentials. Fetch the report instead.`;
  }
  if (mark === "output_path") return `${key} would write outside the run's folder. Remove it.`;
  const isPath = mark === "input_path" || mark === "tokenizer_path";
  return isPath && text.startsWith("hf://") ? NO_HUB : null;
}

/** What a plan would read, write or contact without the operator's leave. */
export async function trespassesOf(
  plan: Plan,
  limits: Limits,
  schema = planSchema,
): Promise<string[]> {
  const paths = inputPathsOf(plan, schema).map((input) => pathProblems(input, limits));
  const problems = [
    ...(await Promise.all(paths)).flat(),
    ...textsOf(schema, asContacted(plan, schema))
      // The report folder is replaced, not refused.
      .filter(({ path }) => path.join(".") !== "storage.local_storage.path")
      .flatMap((found) => textProblem(found, limits) ?? []),
  ];
  for (const { data } of plan.workloads ?? [plan]) {
    if (USUAL_DATASETS[data.type] && !data.path) problems.push(NO_HUB);
    if (agentTraceKeys(data)?.hf_dataset_path) problems.push(NO_HUB);
  }
  if (plan.metrics?.prometheus?.google_managed) {
    problems.push(
      "metrics.prometheus.google_managed would use the operator's credentials. Give a url instead.",
    );
  }
  if ((plan.fleet.agents ?? 0) > (limits.maxLocalAgents ?? Infinity)) {
    problems.push(`fleet.agents can be at most ${limits.maxLocalAgents} here.`);
  }
  return [...new Set(problems)].map((problem) => printable(problem));
}
