// Failures whose cause is known, and is not the load.
import type { Checks, Evidence } from "./evidence.ts";

const HARMONY_ERROR = /while expecting start token|HarmonyError/i;

function errorsOf({ summary, stages }: Evidence): Evidence["summary"]["errors"] {
  return [summary, ...stages].flatMap(({ errors }) => errors);
}

function harmonyFailures(evidence: Evidence): string | null {
  const { servers, plan: { server } } = evidence.record;
  const isSent = server.extra_body.ignore_eos ??
    (server.ignore_eos && servers.some(({ info }) => !info.noIgnoreEos));
  const messages = errorsOf(evidence).flatMap((group) => group.messages);
  if (!isSent || !messages.some(({ message }) => HARMONY_ERROR.test(message))) return null;
  return "Requests failed in the server's gpt-oss parser, and not from overload: ignore_eos makes " +
    "the model write past the end of its turn. Leave out --chat, or turn ignore_eos off.";
}

function notFound(evidence: Evidence): string | null {
  if (!errorsOf(evidence).some(({ label }) => label.startsWith("404 "))) return null;
  const urls = evidence.record.servers.flatMap(({ info }) => info.preflight?.url ?? []);
  return `Requests to ${urls.join(" or ")} got 404. Check that every replica behind that address ` +
    "has the route and the model, and kept them through the run.";
}

export const SERVER_CHECKS: Checks = {
  gpt_oss_parser_failed: harmonyFailures,
  requests_not_found: notFound,
};
