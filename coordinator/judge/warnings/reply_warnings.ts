import { hasColumnFor } from "../../../shared/content/dataset_reading.ts";
import { USAGE_PARTS } from "../../../shared/metrics/catalog.ts";
import { asksForSeveralChoices } from "../../../shared/plan/traits.ts";
import { counted } from "../../../shared/text.ts";
import { outOf } from "../../report/numbers.ts";
import type { RunRecord } from "../../results/record.ts";
import type { Checks, Evidence } from "./evidence.ts";
import { STREAM_CHECKS } from "./stream_warnings.ts";

function severalChoices({ record }: Evidence): string | null {
  if (!asksForSeveralChoices(record.plan)) return null;
  return "With server.extra_body.n above 1, each reply mixes several completions. Output tokens " +
    "are their sum, and TPOT, NTPOT and chunk gaps are left out.";
}

function outputCounted({ summary }: Evidence, by: "agent" | "chunks", how: string): string | null {
  const { output_counted_by, impossible_usage } = summary.tokens;
  const count = output_counted_by[by] - (impossible_usage?.output ?? 0);
  if (count <= 0) return null;
  const share = outOf(count, summary.requests.succeeded, "request");
  return `The server sent no usage for ${share}, so ${how}`;
}

const IN_PLACE_OF_USAGE = {
  output: ["output tokens", "what was received was counted instead"],
  prompt: ["prompt tokens", "the intended length stands in"],
  cached: ["cached tokens", "they are left out"],
} as const;

function impossibleUsage({ summary: { tokens, requests } }: Evidence): string | null {
  const findings = USAGE_PARTS.flatMap((part) => {
    const count = tokens.impossible_usage?.[part];
    const [name, instead] = IN_PLACE_OF_USAGE[part];
    return count ? [`${name} in ${outOf(count, requests.succeeded, "request")} (${instead})`] : [];
  });
  if (findings.length === 0) return null;
  return `The server's usage held impossible counts, which were not used: ${
    findings.join("; ")
  }. ` +
    "Check the token accounting of the server, or of a gateway before it.";
}

function whyShort({ plan, servers, dataset }: RunRecord): string {
  const { extra_body } = plan.server;
  const stop = ["stop", "stop_token_ids"].find((name) => extra_body[name]);
  if (stop) return `server.extra_body.${stop} ends a reply early: remove it for full lengths.`;
  const unsent = servers.map(({ info }) => info.noIgnoreEos).find(Boolean);
  if (unsent) return unsent.message;
  const inRows = (use: string): boolean => hasColumnFor(dataset?.reading?.(), use);
  if (inRows("tools") && servers.some(({ info }) => info.dialect === "llamacpp")) {
    return "Rows with tools are sent without ignore_eos, because the two can crash llama.cpp.";
  }
  if (inRows("tool choice")) return "A reply that a tool_choice forces ends when its call does.";
  if (plan.api.response_format || extra_body.response_format || inRows("response format")) {
    return "A reply in a response_format ends when its JSON does.";
  }
  if (plan.api.type === "responses" && servers.some(({ info }) => info.dialect === "vllm")) {
    return "ignore_eos was sent, but older versions of vLLM have no such field in Responses. " +
      "Use --chat for full lengths.";
  }
  return "ignore_eos was sent, so the server or a gateway drops it, or has a lower limit of its own.";
}

function shortOutputs({ record, summary: { tokens, requests } }: Evidence): string | null {
  const { ignore_eos, extra_body } = record.plan.server;
  // Without ignore_eos the length is only a limit, and stopping before it is what was asked.
  if (tokens.short_outputs === 0 || !(extra_body.ignore_eos ?? ignore_eos)) return null;
  return `${outOf(tokens.short_outputs, requests.succeeded, "output")} came shorter than asked, ` +
    `so the server had less work than planned. ${whyShort(record)}`;
}

/** Said even if every reply came whole, which in these APIs may be luck. */
function unforcedLength({ record: { plan, servers }, summary }: Evidence): string | null {
  const isOlderApi = plan.api.type === "completion" || plan.api.type === "chat";
  const unsent = servers.map(({ info }) => info.noIgnoreEos).find(Boolean);
  return unsent && !isOlderApi && summary.tokens.short_outputs === 0 ? unsent.message : null;
}

function longOutputs({ record, summary: { tokens, requests, streams } }: Evidence): string | null {
  if (!tokens.long_outputs) return null;
  const { api, server } = record.plan;
  // Under `auto`, the probe has already tried both names of the limit.
  const isNamed = api.type === "chat" && server.output_limit_field !== "auto";
  const cause = (streams?.hiding_reasoning ?? 0) >= tokens.long_outputs
    ? "Its limit may not cover reasoning."
    : isNamed
    ? "It may know the limit by another name: remove server.output_limit_field to try both."
    : "The server, or a gateway before it, ignores " +
      `${api.type === "responses" ? "max_output_tokens" : "max_tokens"}.`;
  return `${outOf(tokens.long_outputs, requests.succeeded, "output")} came longer than asked, so ` +
    `the server had more work than planned. ${cause}`;
}

function retries({ summary: { retried } }: Evidence): string | null {
  if (!retried) return null;
  return `Sent ${counted(retried, "request")} again because the server had closed an idle ` +
    "connection.";
}

/** Warnings about what the replies showed, by code. */
export const REPLY_CHECKS: Checks = {
  ...STREAM_CHECKS,
  usage_impossible: impossibleUsage,
  several_choices: severalChoices,
  outputs_long: longOutputs,
  outputs_short: shortOutputs,
  output_length_not_forced: unforcedLength,
  output_counted_by_chunks: (evidence) =>
    outputCounted(evidence, "chunks", "each chunk was taken as one token, which may be too few."),
  output_counted_by_agent: (evidence) =>
    outputCounted(evidence, "agent", "the agents counted the output with the tokenizer."),
  requests_retried: retries,
};
