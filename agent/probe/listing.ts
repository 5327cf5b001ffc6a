// The server's list of models: the first sign that it is up, and of what it serves.
import { pause } from "../../shared/clock.ts";
import { RunError } from "../../shared/errors.ts";
import { dig } from "../../shared/json.ts";
import { prefixesOf, routeUrl, shownUrl } from "../../shared/plan/values/server_url.ts";
import type { Endpoint } from "../http/endpoint.ts";
import { isRedirect } from "../http/failures.ts";
import { proxyVariableFor } from "../http/proxy.ts";
import type { Listed } from "./refusal.ts";
import { type Answer, type CallLimits, callOnce, withRetries } from "./server_calls.ts";

export const MAX_MODEL_NAME = 1000;
const POLL_MS = 500;
/** What a server that is still starting, or the gateway before it, answers. */
const STARTING: readonly unknown[] = ["unreachable", "timeout", null, 502, 503, 504];

export interface Listing extends Listed {
  readonly answer: Answer;
  /** Without secrets. */
  readonly url: string;
  readonly models: ReadonlyMap<string, unknown>;
}

/** Nothing answers, or only a gateway does. Unlike a refusal, that may pass. */
export class ServerDown extends RunError {
  constructor(message: string, readonly problem: string) {
    super(message);
  }
}

export function isStarting({ status, problem }: { status: unknown; problem: string }): boolean {
  return STARTING.includes(status) && !/certificate/i.test(problem);
}

/** Repeats an attempt while the server is not up and `deadline`, a `performance.now()`, is ahead. */
export async function untilUp<Result>(
  attempt: () => Promise<Result>,
  isDown: (result: Result) => boolean,
  deadline: number,
  signal: AbortSignal,
): Promise<Result> {
  for (;;) {
    const result = await attempt();
    if (!isDown(result) || performance.now() >= deadline) return result;
    await pause(POLL_MS, signal);
    signal.throwIfAborted();
  }
}

export function waitAdvice({ plan: { server: { wait_seconds } } }: Endpoint): string {
  return wait_seconds > 0
    ? `It did not come up within ${wait_seconds} s (--wait).`
    : "If it is still starting, add --wait SECONDS.";
}

function modelsById({ json }: Answer): Map<string, unknown> {
  const data = dig(json, "data");
  const models = new Map<string, unknown>();
  for (const entry of Array.isArray(data) ? data : []) {
    const id = dig(entry, "id");
    if (typeof id === "string" && id !== "" && id.length <= MAX_MODEL_NAME) models.set(id, entry);
  }
  return models;
}

/** The first list found, or else the answer that says most. */
export async function readListing(endpoint: Endpoint, limits: CallLimits): Promise<Listing> {
  let best: Listing | undefined;
  for (const prefix of prefixesOf(endpoint.baseUrl)) {
    const path = `${prefix}/models`;
    const answer = await withRetries(() => callOnce(endpoint, path, undefined, limits));
    const models = modelsById(answer);
    const url = shownUrl(routeUrl(endpoint.baseUrl, path));
    const found = { answer, url, models, names: [...models.keys()], prefix: null };
    if (models.size > 0) return { ...found, prefix };
    if (best === undefined || (best.answer.status === 404 && answer.status !== 404)) best = found;
    if (isStarting(answer)) break;
  }
  return best!;
}

/** Waits as long as the plan allows, and throws if the answer shows that no request could succeed. */
export async function reachServer(
  endpoint: Endpoint,
  limits: CallLimits,
  deadline: number,
): Promise<Listing> {
  const { plan, baseUrl } = endpoint;
  // Dynamo lists nothing until its first worker has registered.
  const isDown = ({ answer, prefix }: Listing): boolean =>
    isStarting(answer) || (!plan.server.model_name && prefix === null && answer.status === 200);
  const listing = await untilUp(
    () => readListing(endpoint, limits),
    isDown,
    deadline,
    limits.signal,
  );
  const { answer, answer: { status, problem } } = listing;
  if (typeof status === "number" && !isRedirect(status) && !isStarting(answer)) return listing;
  const proxy = proxyVariableFor(baseUrl);
  const way = proxy === null ? "" : ` through the proxy in ${proxy}`;
  const message = `Cannot reach the server at ${shownUrl(baseUrl)}${way}: ${problem}`;
  if (!isStarting(answer)) throw new RunError(message);
  throw new ServerDown(`${message}. ${waitAdvice(endpoint)}`, problem);
}

/** An adapter has its base model's limits, and a server with one model may answer to any name. */
export function entryFor(model: string, { models }: Listing): unknown {
  const entry = spellingsOf(model).map((name) => models.get(name)).find(Boolean) ??
    (models.size === 1 ? [...models.values()][0] : undefined);
  return models.get(String(dig(entry, "parent"))) ?? entry;
}

/** As asked for, and as Ollama and Gemini list it. */
export function spellingsOf(model: string): string[] {
  return [model, `${model}:latest`, `models/${model}`];
}
