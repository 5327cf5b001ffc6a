import { RunError } from "../../shared/errors.ts";
import { dig } from "../../shared/json.ts";
import { sendsRecorded } from "../../shared/plan/replay_rules.ts";
import { takesMessages } from "../../shared/plan/values/apis.ts";
import { USUAL_TIMEOUT_SECONDS } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import { deploymentOf } from "../../shared/plan/values/server_url.ts";
import type { Dialect, ServerInfo, Serving } from "../../shared/protocol/server_info.ts";
import { clip } from "../../shared/text.ts";
import { PROFILES } from "../api/dialects.ts";
import { APIS } from "../api/registry.ts";
import type { Endpoint } from "../http/endpoint.ts";
import { presentable } from "../http/failures.ts";
import { assertFormatWorks, givenDialect, serverWarnings, whyNoIgnoreEos } from "./findings.ts";
import { type Ask, limitsOf, recognise, recogniseByTokenize, versionOf } from "./identify.ts";
import {
  entryFor,
  isStarting,
  type Listing,
  MAX_MODEL_NAME,
  reachServer,
  readListing,
  untilUp,
  waitAdvice,
} from "./listing.ts";
import { tryLogRoutes } from "./log_routes.ts";
import { findInputLimit } from "./pooling.ts";
import { runPreflight } from "./preflight.ts";
import { keyRefusal, type Send, servedNames } from "./refusal.ts";
import {
  type Answer,
  type CallLimits,
  callOnce,
  isKeyRejected,
  withRetries,
} from "./server_calls.ts";
import { CountError, HttpCounter } from "./server_counter.ts";
import { sendTrial } from "./trial.ts";

const PROBE_TIMEOUT_MS = 5000;
const SAMPLE_TEXT = "Hello, world";
const SAMPLE_CHAT = [{ role: "user", content: SAMPLE_TEXT }] as const;
/** A run goes on without the preflight's reply, so it waits less for one than `check` does. */
const PREFLIGHT_SECONDS = { run: 10, check: 30 };

interface ProbeOptions {
  readonly signal: AbortSignal;
  /** For `check`, which has nothing but the preflight to go by. */
  readonly patient?: boolean;
  readonly timeoutMs?: number;
  /** False to take the first answer, whatever `server.wait_seconds` says. */
  readonly waits?: boolean;
}

function deadlineOf({ plan }: Endpoint, waits: boolean): number {
  return performance.now() + (waits ? plan.server.wait_seconds * 1000 : 0);
}

function preflightSeconds(
  { server, load }: Plan,
  { dialect }: ServerInfo,
  patient: boolean,
): number {
  // Ollama loads the model for its first request, and gives up if that request does.
  const isSlow = dialect === "ollama" || (patient && load.request_timeout > USUAL_TIMEOUT_SECONDS);
  const seconds = isSlow ? Infinity : PREFLIGHT_SECONDS[patient ? "check" : "run"];
  return Math.min(Math.max(seconds, server.wait_seconds), load.request_timeout);
}

function keyError({ plan }: Endpoint, { url, answer }: Listing): RunError {
  return new RunError(keyRefusal(plan, url, answer.problem));
}

/** Throws a `RunError` unless the server answers this agent as it did the one that probed it. */
export async function assertReachable(
  endpoint: Endpoint,
  { serving }: ServerInfo,
  signal: AbortSignal,
  waits = true,
): Promise<void> {
  const limits = { signal, timeoutMs: PROBE_TIMEOUT_MS };
  const listing = await reachServer(endpoint, limits, deadlineOf(endpoint, waits));
  if (serving && isKeyRejected(listing.answer)) throw keyError(endpoint, listing);
}

/** Asks for each route only once, unless a rate limit refuses the call. */
function askerFor(endpoint: Endpoint, limits: CallLimits): Ask {
  const answers = new Map<string, Promise<Answer>>();
  async function ask(path: string, body: unknown): Promise<Answer> {
    const call = (): Promise<Answer> => callOnce(endpoint, path, body, limits);
    const answer = await call();
    return answer.status === 429 ? withRetries(call) : answer;
  }
  return (path: string, body?: unknown): Promise<Answer> => {
    if (!answers.has(path)) answers.set(path, ask(path, body));
    return answers.get(path)!;
  };
}

function chooseModel(endpoint: Endpoint, listing: Listing): string {
  const { plan, baseUrl, logRoutes } = endpoint;
  const model = plan.server.model_name ?? logRoutes?.[0]?.model ?? listing.names[0] ??
    deploymentOf(baseUrl);
  if (model !== undefined) return model;
  const { url, answer } = listing;
  if (answer.status === 401) throw keyError(endpoint, listing);
  const why = answer.problem && ` (${answer.problem})`;
  const suspect = answer.status === 403 ? "server.api_key" : "the address";
  throw new RunError(`${url} names no model${why}. Check ${suspect}, or set server.model_name.`);
}

/** Null if the plan does not say and the server does not show. */
async function findDialect(
  plan: Plan,
  ask: Ask,
  model: string,
  listing: Listing,
): Promise<Dialect | null> {
  const given = givenDialect(plan);
  // Every server speaks this one, so nothing can contradict it.
  if (given === "openai") return given;
  // A mistyped model says nothing about the server.
  const entry = entryFor(model, listing) ?? [...listing.models.values()][0];
  const shown = await recognise(ask, entry);
  if (shown !== null) return shown;
  const hinted = plan.tokenizer.align === "off" ? null : await recogniseByTokenize(ask, model);
  if (hinted === "llamacpp") return hinted;
  return given ?? hinted ?? (dig(entry, "max_model_len") ? "vllm" : null);
}

/** Finds out what the server can count. Only a route that exists and fails is worth a warning. */
async function probeCounting(
  endpoint: Endpoint,
  server: ServerInfo,
  limits: CallLimits,
): Promise<void> {
  const counter = new HttpCounter(endpoint, server, { concurrency: 1, ...limits });
  async function counts(prompt: Parameters<HttpCounter["countPrompt"]>[0]): Promise<boolean> {
    const isText = typeof prompt === "string";
    try {
      return await counter.countPrompt(prompt) > 0;
    } catch (error) {
      if (!(error instanceof CountError)) throw error;
      const isAbsent = !PROFILES[server.dialect].tokenizes ||
        [404, 405].includes(error.status ?? 0);
      if (isAbsent || (!isText && !takesMessages(endpoint.plan.api))) return false;
      const what = isText ? "Token counts" : "The chat template's tokens";
      server.warnings.push({
        code: isText ? "tokenize_unavailable" : "chat_tokenize_unavailable",
        message: `${what} cannot be checked against the server: ${error.message}.`,
      });
      return false;
    }
  }
  if (server.dialect === "ollama") return;
  server.countsText = givenDialect(endpoint.plan) !== "openai" && await counts(SAMPLE_TEXT);
  if (await apiCounts(endpoint, server, limits)) {
    server.apiCounts = server.countsText ? "chats" : "all";
    server.countsText = server.countsChat = true;
  } else server.countsChat = server.countsText && await counts(SAMPLE_CHAT);
}

/** Whether the API's own counting route works. Many servers lack it, and can count otherwise. */
async function apiCounts(
  endpoint: Endpoint,
  server: ServerInfo,
  limits: CallLimits,
): Promise<boolean> {
  if (!APIS[endpoint.plan.api.type].countRoute) return false;
  const options = { concurrency: 1, ...limits };
  try {
    await new HttpCounter(endpoint, { ...server, apiCounts: "chats" }, options).countPrompt(
      SAMPLE_CHAT,
    );
    return true;
  } catch (error) {
    if (error instanceof CountError) return false;
    throw error;
  }
}

/** What the list, and the dialect's own routes, say of the model. */
async function describe(
  ask: Ask,
  { dialect, model }: ServerInfo,
  listing: Listing,
): Promise<Pick<ServerInfo, "root" | "contextLimit" | "promptLimit" | "serving">> {
  const entry = entryFor(model, listing);
  const limits = await limitsOf(ask, dialect, model, entry);
  const [id, path] = [dig(entry, "id"), dig(entry, "root")];
  const root = typeof path === "string" ? clip(path, MAX_MODEL_NAME) : null;
  const name = entry === undefined
    ? servedNames(listing)
    : root && root !== id
    ? `${id} (${root})`
    : id;
  const serving = { model: String(name), contextLimit: limits.contextLimit };
  return { ...limits, root, serving: listing.names.length > 0 ? serving : null };
}

/** What the server says of itself now; null if it does not say. */
export async function askServing(
  endpoint: Endpoint,
  server: ServerInfo,
  signal: AbortSignal,
): Promise<Serving | null> {
  const limits = { signal, timeoutMs: PROBE_TIMEOUT_MS };
  const listing = await readListing(endpoint, limits);
  return (await describe(askerFor(endpoint, limits), server, listing)).serving ?? null;
}

/** Finds the server's dialect, model and limits, and tries a request. The caller heeds a refusal. */
export async function probeServer(
  endpoint: Endpoint,
  { signal, patient = false, timeoutMs = PROBE_TIMEOUT_MS, waits = true }: ProbeOptions,
): Promise<{ server: ServerInfo; exchange: string; isDown?: boolean }> {
  const { plan } = endpoint;
  const limits = { signal, timeoutMs };
  const deadline = deadlineOf(endpoint, waits);
  const listing = await reachServer(endpoint, limits, deadline);
  const model = chooseModel(endpoint, listing);
  const found = await findDialect(plan, askerFor(endpoint, limits), model, listing);
  const unknown = { contextLimit: null, promptLimit: null, countsText: false, countsChat: false };
  const guess: ServerInfo = { dialect: found ?? "openai", model, ...unknown, warnings: [] };
  assertFormatWorks(plan, guess);

  const patience = { signal, timeoutSeconds: preflightSeconds(plan, guess, patient) };
  const send: Send = (attempt) =>
    untilUp(() => sendTrial(attempt, patience), isStarting, deadline, signal);
  const { trial, preflight } = await runPreflight({ endpoint, server: guess }, listing, send);
  const isDown = preflight.outcome === "unconfirmed" && isStarting(trial);
  if (isDown) {
    preflight.problem += ` ${waitAdvice(endpoint)}`;
    if (plan.server.wait_seconds > 0 && trial.label !== "Timeout") preflight.outcome = "refused";
  }
  const server: ServerInfo = { ...trial.server, preflight };
  if (preflight.outcome === "refused") return { server, exchange: trial.exchange, isDown };

  // After the preflight, since Ollama tells the limit of a loaded model only.
  const ask = askerFor(endpoint, limits);
  const [described, version] = await Promise.all([
    describe(ask, server, listing),
    versionOf(ask, server.dialect),
  ]);
  Object.assign(server, described, { version: version && presentable(version, secretsOf(plan)) });
  const isLog = sendsRecorded(plan);
  if (trial.outcome === "passed" && !isLog) await findInputLimit(endpoint, server, limits);
  if (trial.outcome === "passed" && trial.label === "") server.sendsUsage = trial.hasUsage;
  server.noIgnoreEos = whyNoIgnoreEos(plan, server, found !== null);
  server.warnings = serverWarnings(plan, server, listing);
  if (isLog && trial.outcome === "passed") await tryLogRoutes(endpoint, server, listing, send);
  if (!isLog && plan.tokenizer.align !== "off") await probeCounting(endpoint, server, limits);
  for (const warning of server.warnings) {
    warning.message = presentable(warning.message, secretsOf(plan));
  }
  return { server, exchange: trial.exchange };
}
