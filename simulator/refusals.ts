// The replies to requests that a server turns down.
import { errorBodyOf, type Job } from "./apis/api.ts";
import type { Engine } from "./core/engine.ts";
import { type Exchange, STREAM_HEADERS } from "./core/http.ts";
import type { Refusal } from "./core/refusal.ts";
import type { Dialect } from "./dialects/dialect.ts";

/** The keys that a request shows in a header that this server reads. */
function keysIn({ headers }: Exchange, dialect: Dialect, path: string): unknown[] {
  const bearer = /^Bearer (.*)/.exec(headers.authorization ?? "")?.[1];
  if (dialect.hosted && path.startsWith("/v1/messages")) return [headers["x-api-key"]];
  return dialect.takesKeyHeader ? [bearer, headers["x-api-key"]] : [bearer];
}

/** The dialect's 401, or null when the request may pass. */
export function checkKey(
  engine: Engine,
  dialect: Dialect,
  path: string,
  exchange: Exchange,
): Response | null {
  const { apiKey } = engine.settings;
  const passes = apiKey === null || !dialect.guards(path) ||
    keysIn(exchange, dialect, path).includes(apiKey);
  return passes ? null : unauthorized(dialect);
}

export function unauthorized({ unauthorizedBody: body }: Dialect): Response {
  return body ? Response.json(body, { status: 401 }) : new Response(null, { status: 401 });
}

export function refusalResponse(
  dialect: Dialect,
  refusal: Refusal,
  streaming = false,
  api?: Job["api"],
): Response {
  if (streaming && !api?.errorBody && dialect.statusesInStream?.includes(refusal.status)) {
    return new Response(dialect.errorEvents(refusal), { headers: STREAM_HEADERS });
  }
  return Response.json(errorBodyOf(refusal, dialect, api), { status: refusal.status });
}
