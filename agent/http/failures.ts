import { isMap } from "../../shared/collections.ts";
import { messageOf } from "../../shared/errors.ts";
import { reasonOf } from "../../shared/http.ts";
import { parseJson } from "../../shared/json.ts";
import { redactJson } from "../../shared/redact_json.ts";
import { clip, printable, redact } from "../../shared/text.ts";

export interface Failure {
  /** The cause, from a small fixed set, in inference-perf's spelling where it has one. */
  readonly label: string;
  /** inference-perf's `error_type`, such as `TimeoutError` or `HTTP Error 400`. */
  readonly type: string;
  /** The server's own words where there are any; short, and free of secrets. */
  readonly message: string;
  /** This machine ran out of ports or file descriptors. */
  readonly outOfSockets: boolean;
}

const MESSAGE_LENGTH = 500;

/** Each cause that is not an HTTP status: its label and its `error_type`. */
const CAUSES = {
  timeout: ["Timeout", "TimeoutError"],
  connection: ["Connection Error", "ClientConnectionError"],
  outOfSockets: ["Client Out of Sockets", "ClientOSError"],
  serverError: ["Error in Response", "ServerReportedError"],
  incomplete: ["Incomplete Response", "IncompleteResponseError"],
  empty: ["Empty Response", "EmptyResponseError"],
  invalid: ["Invalid Response", "InvalidResponseError"],
  tooLarge: ["Response Too Large", "ResponseTooLargeError"],
} as const;

type Cause = keyof typeof CAUSES;

/** The message is raw until it has been through `presentable`. */
export function failure(cause: Cause, message: string): Failure {
  const [label, type] = CAUSES[cause];
  return { label, type, message, outOfSockets: cause === "outOfSockets" };
}

/** Thrown while reading a reply that is not worth reading further. */
export class BadReply extends Error {
  constructor(readonly kind: Cause, message: string) {
    super(message);
  }
}

/** Redacts before clipping, since a secret cut in two would no longer be recognised. */
export function presentable(message: string, secrets: readonly string[]): string {
  // A message may quote a whole stream, with a secret spread over its events.
  const line = redact(redactJson([message], secrets)[0]!, secrets).replace(/\s+/g, " ").trim();
  return clip(printable(clip(line, MESSAGE_LENGTH)), MESSAGE_LENGTH);
}

/** The message in any of the shapes that servers give an error, or else the whole body. */
export function serverMessage(body: string): string {
  const json = parseJson(body);
  if (!isMap(json)) return body;
  const candidates = [
    isMap(json.error) ? json.error.message : json.error,
    json.message,
    json.detail,
  ];
  return candidates.find((text): text is string => typeof text === "string" && text !== "") ?? body;
}

const STATUS_NAMES: Readonly<Record<number, string>> = {
  429: "Rate Limit",
  500: "Internal Server Error",
  502: "Bad Gateway",
  503: "Service Unavailable",
  504: "Gateway Timeout",
};

/** Under status 200, TGI refuses a streamed request in an event, and vLLM an API that its model lacks. */
export const REFUSED_IN_STREAM = /validation error|model does not support .* API/i;

export const UNKNOWN_MODEL =
  /model.{0,300}(not found|not exist|not_found)|(unknown|invalid|no such) model/i;

const MESSAGE_NAMES: readonly (readonly [RegExp, string])[] = [
  [
    /context[ _](length|window|size)|maximum allowed length|must (be <=|have less than) \d+/i,
    "Context Window",
  ],
  [/invalid json|json.{0,20}(decode|parse|invalid)/i, "Invalid JSON"],
  [/timeout|timed out/i, "Timeout"],
  [UNKNOWN_MODEL, "Model Not Found"],
];
const UNNAMED = "other";

/** Every label of a failed request. "STATUS" stands for any HTTP status that has no name here. */
export const FAILURE_LABELS: readonly string[] = [
  ...Object.values(CAUSES).map(([label]) => label),
  ...Object.entries(STATUS_NAMES).map(([status, name]) => `${status} - ${name}`),
  ...[...MESSAGE_NAMES.map(([, name]) => name), UNNAMED].map((name) => `STATUS - ${name}`),
];

/** The statuses below 500 that mean "try later", and do not reject the request itself. */
export const TRY_LATER_STATUSES: readonly number[] = [408, 409, 425, 429];

export function isRedirect(status: number): boolean {
  return status >= 300 && status < 400;
}

export function redirectMessage(location: string | null): string {
  return `redirected to ${
    location ?? "another address"
  }; redirects are never followed, so set server.base_url to the final address`;
}

export function statusFailure(status: number, body: string, location: string | null): Failure {
  const name = STATUS_NAMES[status] ??
    MESSAGE_NAMES.find(([pattern]) => pattern.test(body))?.[1] ?? UNNAMED;
  const message = isRedirect(status) ? redirectMessage(location) : serverMessage(body);
  return {
    label: `${status} - ${name}`,
    type: `HTTP Error ${status}`,
    message: message || "the reply had no body",
    outOfSockets: false,
  };
}

const OUT_OF_DESCRIPTORS = /E[MN]FILE|too many open files/i;
const OUT_OF_PORTS =
  /EADDRNOTAVAIL|EADDRINUSE|cannot assign requested address|can't assign requested/i;

/** epoll says ENOSPC when it watches too many. */
const OUT_OF_MEMORY = /\b(ENOBUFS|ENOMEM|ENOSPC)\b/;

/** Labels whatever was thrown while sending a request or reading its reply. */
export function failureOf(error: unknown): Failure {
  if (error instanceof BadReply) return failure(error.kind, error.message);
  const reason = reasonOf(error);
  if (OUT_OF_DESCRIPTORS.test(reason)) {
    return failure(
      "outOfSockets",
      "the agent ran out of file descriptors: raise `ulimit -n` or add agents",
    );
  }
  if (OUT_OF_PORTS.test(reason)) {
    return failure(
      "outOfSockets",
      "the agent's machine ran out of local ports: widen net.ipv4.ip_local_port_range or add machines",
    );
  }
  if (OUT_OF_MEMORY.test(reason)) {
    return failure("outOfSockets", `the agent's machine had no room for a socket: ${reason}`);
  }
  return failure("connection", reason);
}

/** Whether `fetch` found nobody at the address, so that nothing was sent. */
export function couldNotConnect(error: unknown): boolean {
  const words = [error, error instanceof Error && error.cause].map(messageOf).join(" ");
  return words.includes("tcp connect error") && !failureOf(error).outOfSockets;
}
