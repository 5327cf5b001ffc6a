// Calls that are not measured: probing and counting tokens.
import pRetry from "p-retry";
import { readUpTo, reasonOf, retryAfterMs } from "../../shared/http.ts";
import { parseJson } from "../../shared/json.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import { routeUrl } from "../../shared/plan/values/server_url.ts";
import { commonHeaders, type Endpoint } from "../http/endpoint.ts";
import { isRedirect, presentable, redirectMessage, serverMessage } from "../http/failures.ts";
import { linkOf } from "../http/server_link.ts";

const MAX_ANSWER_BYTES = 64 * 1024 * 1024;
/** Waits of about 50, 250 and 1,000 ms. */
const BACKOFF = { retries: 3, minTimeout: 35, factor: 4.5, randomize: true };
const TRY_AGAIN = new Error("the failure may pass");
const TRANSIENT_STATUSES = ["unreachable", 408, 429, 500, 502, 503, 504];

export interface Answer {
  readonly status: number | "timeout" | "unreachable";
  /** The body of a 200 reply; undefined for any other, or if it is not JSON. */
  readonly json: unknown;
  /** Where there is no `json`: why, fit to be shown. */
  readonly problem: string;
  /** How long the server asked to be left alone. */
  readonly retryAfterMs?: number;
}

export interface CallLimits {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
}

async function answerOf(response: Response): Promise<Answer> {
  const { status } = response;
  if (status === 200 && response.headers.get("content-type")?.includes("event-stream")) {
    // It is of no use here, and may never end.
    await response.body?.cancel();
    return { status, json: undefined, problem: "HTTP 200: a stream, where none was asked for" };
  }
  const body = await readUpTo(response, MAX_ANSWER_BYTES);
  const text = body.whole ? body.text.trim() : "the reply is longer than 64 MB";
  const json = status === 200 ? parseJson(text) : undefined;
  if (json !== undefined) return { status, json, problem: "" };
  const words = isRedirect(status)
    ? redirectMessage(response.headers.get("location"))
    : serverMessage(text);
  const problem = `HTTP ${status}${words && `: ${words}`}`;
  return { status, json, problem, retryAfterMs: retryAfterMs(response.headers) };
}

/** A GET, or with a body a POST, to a path on the server or a whole URL. Throws only when `signal` aborts. */
export async function callOnce(
  endpoint: Endpoint,
  path: string,
  body: unknown,
  { signal, timeoutMs }: CallLimits,
): Promise<Answer> {
  const headers = commonHeaders(endpoint);
  const deadline = new AbortController();
  const timer = setTimeout((): void => deadline.abort(), timeoutMs);
  let answer: Answer;
  try {
    const response = await linkOf(endpoint).fetch(
      path.startsWith("/") ? routeUrl(endpoint.baseUrl, path) : path,
      {
        ...(body !== undefined && { method: "POST", body: JSON.stringify(body) }),
        headers: [...headers],
        signal: AbortSignal.any([signal, deadline.signal]),
      },
    );
    answer = await answerOf(response);
  } catch (error) {
    signal.throwIfAborted();
    answer = deadline.signal.aborted
      ? { status: "timeout", json: undefined, problem: `no answer within ${timeoutMs / 1000} s` }
      : { status: "unreachable", json: undefined, problem: reasonOf(error) };
  } finally {
    clearTimeout(timer);
  }
  return {
    ...answer,
    problem: answer.problem && presentable(answer.problem, secretsOf(endpoint.plan)),
  };
}

/** Tries again after a broken connection or a busy server. A time-out has taken long enough. */
export function withRetries(attempt: () => Promise<Answer>): Promise<Answer> {
  return pRetry(async (attempts): Promise<Answer> => {
    const answer = await attempt();
    if (attempts <= BACKOFF.retries && TRANSIENT_STATUSES.includes(answer.status)) throw TRY_AGAIN;
    return answer;
  }, { ...BACKOFF, shouldRetry: ({ error }) => error === TRY_AGAIN });
}

export function isKeyRejected({ status }: Answer): boolean {
  return status === 401 || status === 403;
}

export function positiveInteger(value: unknown): number | null {
  return typeof value === "number" && Number.isSafeInteger(value) && value > 0 ? value : null;
}
