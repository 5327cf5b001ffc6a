// Warnings about streams whose arrivals do not show the server's times.
import { USER_SPEED } from "../../../shared/metrics/catalog.ts";
import { parseThreshold } from "../../../shared/plan/values/threshold.ts";
import { outOf } from "../../report/numbers.ts";
import type { Checks, Evidence } from "./evidence.ts";

/** Agents that paused for this many seconds find whole bursts waiting, whatever the server does. */
const AGENT_PAUSE = 0.05;
/** How many replies must come in bursts. In any run, a pause or a lost packet does that to a few. */
const HELD = { replies: 3, share: 0.02, shareAfterPause: 0.2, mostOfThem: 0.5 } as const;
/** The same for replies that come all at once, as a short or quick one may without any buffering. */
const SHORT = { share: 0.9, manyShare: 0.25, many: 20, seconds: 0.03, perToken: 0.002 } as const;
const PACE_METRICS = ["tpot", "itl", "chunk_gap", USER_SPEED];

function limitsPace({ record }: Evidence): boolean {
  const limited = record.plan.thresholds.map((text) => parseThreshold(text).metric);
  return [...limited, ...Object.keys(record.goodputLimits)]
    .some((name) => PACE_METRICS.includes(name));
}

/** Whether the replies that show a pace are over so soon that any hiccup would bunch one. */
function decodesBriefly({ summary: { tpot, output_tokens, requests } }: Evidence): boolean {
  if (!tpot || !output_tokens || tpot.count < requests.succeeded * SHORT.manyShare) return false;
  return tpot.p50 * (output_tokens.p50 - 1) < AGENT_PAUSE;
}

/** How many replies came in bursts, if they are too many for chance; otherwise 0. */
function heldReplies(evidence: Evidence): number {
  const { streams, requests, event_loop_lag: lag, request_latency, ntpot } = evidence.summary;
  if (!streams || !request_latency) return 0;
  const { buffered, no_tpot } = streams;
  const whole = no_tpot.at_once + no_tpot.one_chunk;
  const share = buffered / requests.succeeded;
  const chance = (lag?.max ?? 0) >= AGENT_PAUSE ? HELD.shareAfterPause : HELD.share;
  const many = share >= HELD.mostOfThem || (buffered >= HELD.replies && share >= chance);
  const slow = request_latency.p50 >= SHORT.seconds && (ntpot?.p50 ?? 0) >= SHORT.perToken;
  const usual = whole / (requests.succeeded - no_tpot.one_token) >=
    (whole >= SHORT.many ? SHORT.manyShare : SHORT.share);
  const beyondChance = slow && whole >= HELD.replies && !decodesBriefly(evidence);
  return many || (usual && (beyondChance || limitsPace(evidence))) ? Math.max(buffered, whole) : 0;
}

function streamBuffered(evidence: Evidence): string | null {
  const held = heldReplies(evidence);
  if (held === 0) return null;
  const { streams, requests, event_loop_lag: lag, tpot } = evidence.summary;
  const whole = streams!.no_tpot.at_once + streams!.no_tpot.one_chunk;
  const pace = tpot === null
    ? "There is no TPOT"
    : whole === 0
    ? "TPOT is taken from burst to burst"
    : `TPOT rests on the ${outOf(tpot.count, requests.succeeded, "request")} that show it`;
  const remedy = (lag?.p50 ?? 0) >= AGENT_PAUSE / 10
    ? "The agents were busy and may have read late: add agents, then look for a buffering gateway."
    : "If a gateway buffers the stream, turn that off (nginx: proxy_buffering off) or go around it.";
  return `The tokens of ${outOf(held, requests.succeeded, "request")} came at once or in large ` +
    `bursts. ${pace}; their chunk gaps are left out, and their TTFT is when the first burst ` +
    `came, which may be long after the server's first token. ${remedy}`;
}

function tokensUnseen({ record, summary: { streams, requests, tokens } }: Evidence): string | null {
  if (!streams?.hiding_tokens) return null;
  const share = outOf(streams.hiding_tokens, requests.succeeded, "request");
  if (tokens.output_counted_by.server === 0) {
    return `In ${share}, the events do not show how many tokens they hold, and there is no usage ` +
      "to tell. Where that leaves TTFT or TPOT in doubt, it is left out.";
  }
  const offered = record.servers.some(({ info }) => ["vllm", "sglang"].includes(info.dialect));
  const remedy = offered && !JSON.stringify(record.plan.server.extra_body).includes("continuous_")
    ? "For exact times, set server.extra_body.stream_options to " +
      "{include_usage: true, continuous_usage_stats: true}."
    : "tokenfleet check --show-request shows what the server sends.";
  return `In ${share}, tokens were billed and not seen: they had no event, or one in a shape that ` +
    "is not understood. TTFT may include them, and a time that the stream does not show is left " +
    `out. ${remedy}`;
}

function reasoningUnseen({ summary: { streams, requests } }: Evidence): string | null {
  if (!streams?.hiding_reasoning) return null;
  return `In ${outOf(streams.hiding_reasoning, requests.succeeded, "request")}, reasoning tokens ` +
    "were billed and not streamed. TTFT includes this unseen reasoning, or ends at a summary of it, " +
    "and TPOT is that of the answer.";
}

export const STREAM_CHECKS: Checks = {
  stream_buffered: streamBuffered,
  tokens_unseen: tokensUnseen,
  reasoning_unseen: reasoningUnseen,
};
