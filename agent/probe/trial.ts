// One request of the preflight, sent and read by the same code as the load.
import { pause } from "../../shared/clock.ts";
import type { Identity } from "../../shared/metrics/exemplars.ts";
import { runsSessions } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { conversationCount } from "../../shared/plan/traits.ts";
import { generates } from "../../shared/plan/values/apis.ts";
import { completionUrl, keyHeaders, shownUrl } from "../../shared/plan/values/server_url.ts";
import { PREFLIGHT_MARK, type ServerInfo } from "../../shared/protocol/server_info.ts";
import { clip, REDACTED } from "../../shared/text.ts";
import { APIS } from "../api/registry.ts";
import type { PromptBody, Reply } from "../api/target.ts";
import { HttpTarget } from "../client/http_target.ts";
import { encoder } from "../http/bytes.ts";
import { commonHeaders, type Endpoint, USER_AGENT } from "../http/endpoint.ts";
import { ReplyHeaders } from "../http/reply_headers.ts";
import { SessionHeaders } from "../http/session_headers.ts";
import { REFUSED_IN_STREAM, TRY_LATER_STATUSES } from "../http/failures.ts";
import { fieldsJson } from "../prompts/envelope.ts";

/**
 * No measured prompt begins like this. The answer is long enough to show an ignored limit, and ends
 * soon by itself. OpenAI refuses `json_object` unless the prompt says "JSON".
 */
const TEXT = "Preflight: count to 20 in JSON.";
const SESSION = "preflight";
const RETRY_PAUSES_MS = [50, 250, 1000];
const MAX_SHOWN = 16_000;

export interface Attempt {
  readonly endpoint: Endpoint;
  readonly server: ServerInfo;
  readonly adapter: string | null;
}

export interface Trial extends Attempt {
  /** `refused`: the same request would fail again. `unconfirmed`: it might not. */
  readonly outcome: "passed" | "unconfirmed" | "refused";
  /** Null if no status came. */
  readonly status: number | null;
  readonly label: string;
  /** The status and the server's words. */
  readonly problem: string;
  /** Without secrets. */
  readonly url: string;
  /** The best sign of how many tokens came. */
  readonly produced: number;
  readonly hasUsage: boolean;
  readonly identity: Identity;
  /** The request and the reply as text, without secrets. */
  readonly exchange: string;
}

export interface Patience {
  readonly signal: AbortSignal;
  readonly timeoutSeconds: number;
}

function promptFor(plan: Plan, outputTokens: number): PromptBody {
  const bytes = encoder.encode(fieldsJson(APIS[plan.api.type].form, TEXT));
  return {
    outputTokens,
    ...!generates(plan.api) && { inputs: 1 },
    maxBytes: bytes.length,
    session: conversationCount(plan) > 0 || runsSessions(plan.load) ? SESSION : null,
    write(buffer: Uint8Array, offset: number): number {
      buffer.set(bytes, offset);
      return offset + bytes.length;
    },
  };
}

function marked(endpoint: Endpoint, timeoutSeconds: number): Endpoint {
  const { plan } = endpoint;
  const headers = { "user-agent": `${USER_AGENT} ${PREFLIGHT_MARK}`, ...plan.api.headers };
  const load = { ...plan.load, request_timeout: timeoutSeconds };
  return { ...endpoint, plan: { ...plan, api: { ...plan.api, headers }, load } };
}

/** Blanked by name, since a value may be too short to be recognised as a secret. */
function headerLines(given: Endpoint, sent: Endpoint, session: string | null): string[] {
  const { server, api } = given.plan;
  const hidden = [
    ...keyHeaders(server, given.baseUrl, api.type),
    ...Object.entries(api.headers ?? {}),
  ]
    .map(([name]) => name.toLowerCase());
  return [...commonHeaders(sent), ...new SessionHeaders(api).headersFor(session) ?? []]
    .map(([name, value]) => `${name}: ${hidden.includes(name) ? REDACTED : value}`);
}

function shown(body: Uint8Array): string {
  return clip(new TextDecoder().decode(body).trim(), MAX_SHOWN);
}

function statusOf({ failure, capture }: Reply): number | null {
  const status = /^HTTP Error (\d+)$/.exec(failure?.type ?? "")?.[1];
  return status ? Number(status) : failure === null || capture?.response.length ? 200 : null;
}

function outcomeOf({ failure, chunks }: Reply, status: number | null): Trial["outcome"] {
  // A slow server that has begun to answer has accepted the request.
  if (failure === null || (failure.label === "Timeout" && chunks > 0)) return "passed";
  if (status === null) return "unconfirmed";
  const isRefusal = status === 200
    ? REFUSED_IN_STREAM.test(failure.message)
    : status === 501 || (status < 500 && !TRY_LATER_STATUSES.includes(status));
  return isRefusal ? "refused" : "unconfirmed";
}

async function sendOnce(attempt: Attempt, { signal, timeoutSeconds }: Patience): Promise<Trial> {
  const { endpoint, server, adapter } = attempt;
  const { plan, baseUrl } = endpoint;
  const sent = marked(endpoint, timeoutSeconds);
  const prompt = promptFor(plan, server.smallestLimit ?? 1);
  signal.throwIfAborted();
  const target = new HttpTarget(sent, server, {
    keepText: true,
    capture: true,
    onConnect(): void {},
  });
  await target.findAddresses();
  const close = (): void => target.close();
  signal.addEventListener("abort", close);
  const reply = await new Promise<Reply>((resolve) =>
    target.send({
      prompt,
      adapter,
      onReply: (reply) => resolve({ ...reply, capture: structuredClone(reply.capture) }),
    })
  );
  signal.removeEventListener("abort", close);
  close();
  signal.throwIfAborted();

  const { failure, capture } = reply;
  const status = statusOf(reply);
  const url = shownUrl(completionUrl(baseUrl, plan.api.type, server.prefix));
  const problem = failure?.label === "Timeout"
    ? `no reply within ${timeoutSeconds} s`
    : [status !== null && `HTTP ${status}`, failure?.message].filter(Boolean).join(": ");
  const words = `${reply.text ?? ""} ${reply.otherText}`.match(/\S+/g)?.length ?? 0;
  return {
    ...attempt,
    outcome: outcomeOf(reply, status),
    status,
    label: failure?.label ?? "",
    problem,
    url,
    produced: Math.max(reply.outputTokens ?? reply.chunks, words),
    hasUsage: reply.promptTokens !== null,
    identity: new ReplyHeaders(plan).identityOf(reply),
    exchange: [
      `POST ${url}`,
      ...headerLines(endpoint, sent, prompt.session),
      ...reply.requestId
        ? [`${plan.api.request_id_header!.toLowerCase()}: ${reply.requestId}`]
        : [],
      "",
      shown(capture!.request),
      "",
      status === null ? problem : `HTTP ${status}`,
      "",
      shown(capture!.response),
    ].join("\n"),
  };
}

/**
 * Tries again after a failure that may pass; a time-out has taken long enough. A refusal counts only
 * if it comes twice, since one bad replica or a passing fault says nothing of the request.
 */
export async function sendTrial(attempt: Attempt, patience: Patience): Promise<Trial> {
  const send = async (): Promise<Trial> => {
    const trial = await sendOnce(attempt, patience);
    return trial.outcome === "refused" ? sendOnce(attempt, patience) : trial;
  };
  let trial = await send();
  for (const ms of RETRY_PAUSES_MS) {
    if (trial.outcome !== "unconfirmed" || trial.label === "Timeout") break;
    await pause(ms, patience.signal);
    trial = await send();
  }
  return trial;
}
