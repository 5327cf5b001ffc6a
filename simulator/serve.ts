// Serves the requests of the load: logs each, admits it, and starts its reply.
import type { GeneratingApi, Job } from "./apis/api.ts";
import type { Engine } from "./core/engine.ts";
import { type Exchange, TAKEN_OVER } from "./core/http.ts";
import type { Outcome, RequestRecord } from "./core/log.ts";
import { Refusal } from "./core/refusal.ts";
import type { Dialect } from "./dialects/dialect.ts";
import { Generation } from "./generation.ts";
import { checkKey, refusalResponse } from "./refusals.ts";

/** The reply of a fault that strikes before any generation. */
function immediateFault({ api, dialect, request, settings: { fault } }: Job): Response | null {
  if (fault?.kind === "redirect") {
    return new Response(null, { status: 307, headers: { location: fault.location } });
  }
  if (fault?.kind !== "status") return null;
  return refusalResponse(dialect, new Refusal(fault.status, fault.message), !!request.stream, api);
}

function consultCache(engine: Engine, { dialect, request, record, settings }: Job): void {
  if (!settings.prefixCache) return;
  const salt = dialect.honours.includes("cache_salt") ? request.cache_salt : null;
  const space = `${request.model ?? settings.model}\n${salt ?? ""}`;
  record.cachedTokens = engine.prefixCache.visit(record.promptIds, space);
}

/** Answers a request to any API. `admit` throws a `Refusal`, which `api` may spell in its own way. */
export function serve(
  engine: Engine,
  dialect: Dialect,
  path: string,
  exchange: Exchange,
  admit: (record: RequestRecord) => Job,
  api?: GeneratingApi,
): Response {
  const { body, socket } = exchange;
  const record = engine.log.begin(path, exchange, socket.remotePort ?? 0, engine.settings.log);
  function endWith(response: Response, outcome: Outcome): Response {
    record.status = response.status;
    engine.finish(record, outcome);
    return response;
  }
  const denial = checkKey(engine, dialect, path, exchange);
  if (denial) return endWith(denial, "rejected");
  try {
    if (exchange.bodyBytes > (dialect.maxBodyBytes ?? Infinity)) {
      throw new Refusal(413, "length limit exceeded");
    }
    const job = admit(record);
    const faultReply = immediateFault(job);
    if (faultReply) return endWith(faultReply, "faulted");
    if (job.outputTokens > 0) consultCache(engine, job);
    new Generation(engine, exchange, job).enqueue();
    return TAKEN_OVER;
  } catch (error) {
    const refusal = error instanceof Refusal ? error : new Refusal(500, String(error));
    return endWith(refusalResponse(dialect, refusal, body.stream === true, api), "rejected");
  }
}
