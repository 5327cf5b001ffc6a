import { type GoodputKey, goodputLimits } from "../../shared/metrics/goodput.ts";
import type { Histogram } from "../../shared/metrics/histogram.ts";
import { NANOSECONDS_PER_MS, type Tally } from "../../shared/metrics/tally.ts";
import { asksForSeveralChoices } from "../../shared/plan/rules.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Prompt, PromptSource } from "../prompts/prompt_source.ts";
import type { Reply } from "../target/target.ts";

/** A started request, as far as measuring needs it. */
export interface Sent {
  readonly index: number;
  readonly prompt: Prompt;
  readonly adapter: string | null;
  /** On the agent's clock; null in a closed loop. */
  readonly dueAt: number | null;
}

export function recordMs(histogram: Histogram, ms: number): void {
  histogram.record(ms > 0 ? ms * NANOSECONDS_PER_MS : 0);
}

/** Turns a successful reply into samples. Every metric's definition is here. */
export class Sampler {
  readonly #limitsMs: [key: GoodputKey, limitMs: number][];
  readonly #countOutput: PromptSource["countOutput"];
  /** False where a reply interleaves several completions, and so shows the pace of none. */
  readonly #timesTokens: boolean;

  constructor(plan: Plan, countOutput: PromptSource["countOutput"]) {
    this.#limitsMs = Object.entries(goodputLimits(plan))
      .map(([key, seconds]) => [key as GoodputKey, seconds * 1000]);
    this.#countOutput = countOutput;
    this.#timesTokens = !asksForSeveralChoices(plan);
  }

  /** Returns the output tokens. */
  record(tally: Tally, { prompt, dueAt }: Sent, reply: Reply): number {
    const { counters, histograms } = tally;
    const { startedAt, firstTokenAt, firstAnswerAt, endedAt, chunks, gaps } = reply;
    const input = this.#inputTokens(tally, prompt, reply);
    const output = reply.outputTokens ?? this.#countWithoutUsage(tally, reply);
    const latency = endedAt - startedAt;

    histograms.input_tokens.record(input);
    histograms.output_tokens.record(output);
    histograms.request_bytes.record(reply.requestBytes);
    if (output < prompt.outputTokens) counters.output_short++;
    recordMs(histograms.request_latency, latency);
    if (output > 0 && this.#timesTokens) recordMs(histograms.ntpot, latency / output);
    if (dueAt !== null) recordMs(histograms.request_latency_from_due, endedAt - dueAt);

    if (firstTokenAt !== null) {
      recordMs(histograms.ttft, firstTokenAt - startedAt);
      if (dueAt !== null) recordMs(histograms.ttft_from_due, firstTokenAt - dueAt);
      if (firstAnswerAt !== null) recordMs(histograms.time_to_answer, firstAnswerAt - startedAt);
      if (output > chunks) counters.tokens_sharing_a_chunk += output - chunks;
    }
    const decoding = this.#decodingMs(reply);
    if (!Number.isNaN(decoding)) {
      if (output > 1) recordMs(histograms.tpot, decoding / (output - 1));
      for (let gap = 0; gap < chunks - 1; gap++) recordMs(histograms.chunk_gap, gaps[gap]!);
    }
    if (this.#limitsMs.length > 0) this.#judge(tally, reply, input, output);
    return output;
  }

  /** From the first token to the last, or NaN where that was not seen, as in a single chunk. */
  #decodingMs({ chunks, firstTokenAt, lastTokenAt }: Reply): number {
    return chunks > 1 && this.#timesTokens ? lastTokenAt! - firstTokenAt! : NaN;
  }

  #inputTokens({ counters }: Tally, prompt: Prompt, reply: Reply): number {
    if (reply.cachedTokens !== null) {
      counters.cache_reports++;
      counters.cached_tokens += reply.cachedTokens;
    }
    if (reply.promptTokens === null) {
      counters.prompts_unconfirmed++;
      return prompt.inputTokens;
    }
    if (prompt.exact) {
      const excess = reply.promptTokens - prompt.inputTokens;
      counters.prompts_compared++;
      if (excess !== 0) counters.prompts_differing++;
      if (excess > 0) counters.prompt_tokens_over += excess;
      if (excess < 0) counters.prompt_tokens_under -= excess;
    }
    return reply.promptTokens;
  }

  #countWithoutUsage({ counters }: Tally, reply: Reply): number {
    const count = reply.text === null ? null : this.#countOutput(reply.otherText + reply.text);
    if (count === null) counters.output_counted_by_chunks++;
    else counters.output_counted_by_agent++;
    return count ?? reply.chunks;
  }

  /** A request without the value that a limit names is not good, as in inference-perf. */
  #judge({ counters }: Tally, reply: Reply, input: number, output: number): void {
    const latency = reply.endedAt - reply.startedAt;
    const decoding = this.#decodingMs(reply);
    const values: Record<GoodputKey, number> = {
      ttft: (reply.firstTokenAt ?? NaN) - reply.startedAt,
      tpot: output > 1 ? decoding / (output - 1) : NaN,
      itl: decoding / (Math.max(output, reply.chunks) - 1),
      ntpot: this.#timesTokens ? latency / output : NaN,
      request_latency: latency,
    };
    let good = true;
    for (const [key, limitMs] of this.#limitsMs) {
      if (values[key] <= limitMs) counters[`met_${key}`]++;
      else good = false;
    }
    if (!good) return;
    counters.good++;
    counters.good_tokens += input + output;
  }
}
