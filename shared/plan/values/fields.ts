import { z } from "zod";
import { isMap } from "../../collections.ts";
import { type KeyPath, marked } from "./marks.ts";
import { isUsedAsTyped, plainBase } from "./server_url.ts";
import { CREDENTIAL_HEADER } from "./credentials.ts";

/** Far above any real test, and low enough that products of them stay exact. */
export const LIMITS = {
  rate: 10_000_000,
  seconds: 31_536_000,
  leaseSeconds: 3600,
  requests: 1_000_000_000_000,
  concurrency: 10_000_000,
  conversations: 2_000_000,
  tokens: 100_000_000,
  batchSize: 100_000,
  agents: 100_000,
  share: 1_000_000,
  listItems: 10_000,
  textLength: 16_384,
} as const;

/** A null means "use the default", which is the same as leaving the key out. */
export function withoutNulls(value: unknown): unknown {
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value).filter(([, item]) => item !== null && item !== undefined),
  );
}

/** A map with fixed keys. */
export function section<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape, z.core.$strict>>> {
  return z.preprocess(withoutNulls, z.strictObject(shape));
}

export function list<Item extends z.ZodType>(item: Item): z.ZodArray<Item> {
  return z.array(item).max(LIMITS.listItems);
}

/** Records a problem at a key below the value being checked. */
export function complain(context: z.RefinementCtx, path: PropertyKey[], message: string): void {
  context.addIssue({ code: "custom", path, message });
}

const text = z.string().min(1).max(LIMITS.textLength);
export const plainText = marked("plain", text);
/** Agents quote such a name in their messages, whose schemas have the same limit. */
export const quotedName = plainText.max(1000);
export const inputPath = marked("input_path", text);
export const tokenizerPath = marked("tokenizer_path", text);
export const outputPath = marked("output_path", text);
export const bucketName = marked("bucket", text);

export const seconds = z.number().min(0).max(LIMITS.seconds);
export const duration = z.number().positive().max(LIMITS.seconds);
export const rate = z.number().positive().max(LIMITS.rate);
export const tokenCount = z.int().min(1).max(LIMITS.tokens);
export const requestCount = z.int().min(1).max(LIMITS.requests);
export const concurrency = z.int().min(1).max(LIMITS.concurrency);

/** JSON that goes to the server as written, nulls included. */
export const jsonMap = z.record(z.string(), z.unknown());

export const headerName = plainText.regex(
  /^[!#$%&'*+.^_`|~0-9A-Za-z-]+$/,
  "is not a legal HTTP header name: use letters, digits and dashes",
);

/** These decide where a message ends or how its bytes read, so only the transport sets them. */
export const FRAMING_HEADER =
  /^(content-length|transfer-encoding|connection|keep-alive|upgrade|expect|te|trailer|(accept|content)-encoding)$/i;

/** A header of a reply whose value goes into the report. */
export const reportedHeaderName = headerName.refine(
  (name: string): boolean => !CREDENTIAL_HEADER.test(name),
  "names a header that may hold a credential, which must not reach a report: choose another",
);

export const headerValue = z.string().max(LIMITS.textLength).trim().regex(
  /^[\t\x20-\x7e]*$/,
  "cannot go in an HTTP header: remove line breaks and characters outside ASCII",
);

const httpUrl = text.trim().refine(
  (url: string): boolean => /^https?:\/\/\S+$/i.test(url) && URL.canParse(url),
  { message: "must be an http:// or https:// address, such as http://localhost:8000", abort: true },
);

function normaliseBaseUrl(address: string, context: z.RefinementCtx): string {
  const url = new URL(address);
  if (url.username !== "" || url.password !== "") {
    complain(context, [], "must not hold credentials: use server.api_key or api.headers");
  }
  if (url.hash !== "") complain(context, [], "must not have a fragment");
  if (isUsedAsTyped(address)) return url.origin + url.pathname + url.search;
  const base = plainBase(url);
  // Normalising twice must change nothing, which a second /v1 would break.
  if (plainBase(new URL(base)) !== base) complain(context, [], "ends in /v1 twice: remove one");
  return base;
}

export const baseUrl = marked("server_url", httpUrl.transform(normaliseBaseUrl));
export const serviceUrl = marked("service_url", httpUrl);
export const secret = marked("secret", headerValue);
export const serverSecret = marked("server_secret", headerValue);

/** Something wrong with one key. The message continues the sentence that the key begins. */
export interface Problem {
  path: KeyPath;
  message: string;
}

export type Problems = Generator<Problem>;

export function at(key: string, message: string): Problem {
  const path = key.split(".").map((part) => /^\d+$/.test(part) ? Number(part) : part);
  return { path, message };
}
