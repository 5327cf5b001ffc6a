import type { Bin } from "../../shared/metrics/bins.ts";
import type { CacheCounters } from "../../shared/metrics/cache_counts.ts";
import {
  GOODPUT_KEYS,
  type GoodputKey,
  METRICS,
  type NoTpot,
  type Timing,
} from "../../shared/metrics/catalog.ts";
import type { Histogram } from "../../shared/metrics/histogram.ts";
import { keepLargest } from "../../shared/metrics/length_differences.ts";
import { NANOSECONDS_PER_MS, type Tally } from "../../shared/metrics/tally.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { asksForSeveralChoices, goodputLimits } from "../../shared/plan/traits.ts";
import type { Call, Reply } from "../api/target.ts";
import type { Prompt, PromptSource } from "../prompts/prompt_source.ts";
import { recordMedia } from "../media/media_samples.ts";
import { TokenTimes } from "./token_times.ts";
import { believedCachedTokens, believedPromptTokens, OutputCount } from "./usage.ts";

/** A started request, as far as measuring needs it. */
export interface Sent extends Pick<Call, "abandon" | "newConnection" | "failedOver"> {
  readonly index: number;
  readonly prompt: Prompt;
  readonly adapter: string | null;
  /** On the agent's clock; null in a closed loop. */
  readonly dueAt: number | null;
  /** How long its user waits after it has failed. */
  readonly backOffMs?: number;
  /** Its position in its session's graph. */
  readonly call?: number;
}

/** NaN stands for a time that was not measured. */
export function recordMs(histogram: Histogram, ms: number): void {
  if (!Number.isNaN(ms)) histogram.record(ms > 0 ? ms * NANOSECONDS_PER_MS : 0);
}

interface Goal {
  readonly of: (request: Timing) => number;
  readonly limitMs: number;
  readonly isPace: boolean;
  readonly counter: `met_${GoodputKey}`;
}

/** Spelled out: with a name put together at run time, V8 throws its compiled code away again and again. */
const NO_TPOT_COUNTERS: { [Reason in NoTpot]: `no_tpot_${Reason}` } = {
  one_token: "no_tpot_one_token",
  one_chunk: "no_tpot_one_chunk",
  at_once: "no_tpot_at_once",
  read_late: "no_tpot_read_late",
  tokens_unplaced: "no_tpot_tokens_unplaced",
};

/** What one success shows of the cache. */
class CacheSample {
  input = 0;
  cached: number | null = null;
  /** Its `usage` gave the prompt's length, and no word of the cache. */
  isSilent = false;
  ideal: number | undefined = undefined;

  addTo(counters: CacheCounters): void {
    if (this.cached !== null) {
      counters.cached_tokens += this.cached;
      counters.cache_reported_input += this.input;
    } else if (this.isSilent) counters.cache_silent_input += this.input;
    if (this.ideal === undefined) return;
    counters.ideal_reports++;
    counters.ideal_cached_tokens += Math.min(this.ideal, this.input);
  }
}

/** Turns a successful reply into samples. */
export class Sampler {
  /** The success last recorded. One object serves them all. */
  readonly latest: TokenTimes = new TokenTimes();
  latestInputTokens = 0;

  readonly #goals: Goal[];
  readonly #output: OutputCount;
  readonly #choices: number;
  readonly #cache = new CacheSample();
  /** Adapters share no cached blocks, which prompts know nothing of. */
  readonly #knowsIdeal: boolean;

  constructor(plan: Plan, countOutput: PromptSource["countOutput"]) {
    const limits = goodputLimits(plan);
    this.#goals = GOODPUT_KEYS.filter((key) => key in limits)
      .map((key) => ({
        of: METRICS[key].of,
        limitMs: limits[key]! * 1000,
        isPace: key === "tpot" || key === "itl",
        counter: `met_${key}`,
      }));
    this.#output = new OutputCount(countOutput);
    this.#knowsIdeal = (plan.load.lora_traffic_split?.length ?? 0) <= 1;
    this.latest.interleaved = asksForSeveralChoices(plan);
    this.#choices = this.latest.interleaved ? Number(plan.server.extra_body.n) : 1;
  }

  /** Returns the output tokens, unless the API has none. */
  record(tally: Tally, { prompt, dueAt, abandon }: Sent, reply: Reply): number | null {
    const { histograms } = tally;
    const counted = believedPromptTokens(prompt, reply);
    const input = this.latestInputTokens = counted ?? prompt.inputTokens;
    const needsBins = tally.bins.admit(prompt.turnNumber, input);
    this.#compareLength(tally, prompt, reply, counted);
    this.#recordCache(tally, prompt, reply, counted);
    const output = reply.inputs === undefined
      ? this.#outputTokens(tally, prompt, reply)
      : this.#countInputs(tally, reply.inputs);
    const timing = this.latest;
    timing.dueAt = dueAt ?? NaN;
    if (prompt.recorded) timing.interleaved = output !== null && prompt.recorded.parts > 1;
    timing.read(reply, this.#output);

    histograms.input_tokens.record(input);
    if (output !== null) histograms.output_tokens.record(output);
    histograms.request_bytes.record(reply.requestBytes);
    if (prompt.media !== undefined) recordMedia(tally, prompt.media);
    // REQUEST_TIMES, spelled out: V8 inlines these calls, where a loop would box every result.
    recordMs(histograms.ttft, METRICS.ttft.of(timing));
    recordMs(histograms.time_to_answer, METRICS.time_to_answer.of(timing));
    recordMs(histograms.tpot, METRICS.tpot.of(timing));
    recordMs(histograms.ntpot, METRICS.ntpot.of(timing));
    recordMs(histograms.request_latency, METRICS.request_latency.of(timing));
    recordMs(histograms.ttft_from_due, METRICS.ttft_from_due.of(timing));
    recordMs(histograms.request_latency_from_due, METRICS.request_latency_from_due.of(timing));
    if (needsBins) {
      this.#recordIn(tally.bins.ofInput(input));
      if (prompt.turnNumber !== undefined) this.#recordIn(tally.bins.ofTurn(prompt.turnNumber));
    }
    if (reply.streamed) this.#recordStream(tally);
    if (abandon) tally.counters.impatient_succeeded++;
    if (this.#goals.length > 0) this.#judge(tally, input + (output ?? 0), Boolean(abandon));
    return output;
  }

  #countInputs({ counters }: Tally, inputs: number): null {
    counters.pooled++;
    counters.inputs += inputs;
    this.#output.clear();
    return null;
  }

  #recordStream({ counters, histograms }: Tally): void {
    const timing = this.latest;
    if (timing.hidesReasoning) counters.streams_hiding_reasoning++;
    if (timing.interleaved) return;
    if (timing.firstWasReadLate) counters.first_tokens_read_late++;
    if (timing.buffered) counters.streams_buffered++;
    if (timing.hidesTokens) counters.streams_hiding_tokens++;
    if (timing.noTpot !== null) counters[NO_TPOT_COUNTERS[timing.noTpot]]++;
    if (!timing.showsGaps) return;
    const { count, times } = timing.events;
    let zeros = 0;
    for (let at = 1; at < count; at++) {
      const gap = times[at]! - times[at - 1]!;
      if (gap === 0) zeros++;
      else recordMs(histograms.chunk_gap, gap);
    }
    if (zeros > 0) histograms.chunk_gap.record(0, zeros);
    if (timing.noTpot !== null) return;
    counters.tokens_sharing_a_chunk += Math.max(0, timing.decodeTokens - timing.decodeGaps);
  }

  #recordCache(tally: Tally, prompt: Prompt, reply: Reply, counted: number | null): void {
    const { counters, cacheHabits } = tally;
    const sample = this.#cache;
    sample.input = counted ?? prompt.inputTokens;
    sample.cached = believedCachedTokens(counted, reply);
    sample.isSilent = counted !== null && reply.cachedTokens === null;
    sample.ideal = this.#knowsIdeal ? prompt.idealCachedTokens : undefined;
    sample.addTo(counters);
    if (sample.cached !== null) counters.cache_reports++;
    if (sample.cached !== null || sample.isSilent) {
      cacheHabits.note(reply.server ?? "", sample.input, sample.cached);
    } else if (counted !== null) counters.impossible_cached++;
  }

  #recordIn({ counters, ttft, tpot }: Bin): void {
    counters.requests++;
    counters.input += this.#cache.input;
    this.#cache.addTo(counters);
    recordMs(ttft, METRICS.ttft.of(this.latest));
    recordMs(tpot, METRICS.tpot.of(this.latest));
  }

  #compareLength(tally: Tally, prompt: Prompt, reply: Reply, counted: number | null): void {
    const { counters } = tally;
    if (counted === null) {
      if (reply.promptTokens === null) counters.prompts_unconfirmed++;
      else counters.impossible_prompt++;
      return;
    }
    const { line, inputTokens: intended } = prompt;
    const excess = counted - intended;
    if (excess !== 0 && (prompt.exact || line !== null)) {
      keepLargest(tally.differences, { line, intended, counted });
    }
    if (prompt.exact) {
      counters.prompts_compared++;
      if (excess !== 0) counters.prompts_differing++;
      if (excess > 0) counters.prompt_tokens_over += excess;
      if (excess < 0) counters.prompt_tokens_under -= excess;
    }
  }

  #outputTokens({ counters }: Tally, prompt: Prompt, reply: Reply): number {
    const output = this.#output;
    const asked = prompt.outputTokens * (prompt.recorded?.parts ?? this.#choices);
    output.read(reply, asked);
    if (output.disbelieved) counters.impossible_output++;
    if (output.by === "agent") counters.output_counted_by_agent++;
    if (output.by === "chunks") counters.output_counted_by_chunks++;
    if (prompt.recorded?.limit === null) return output.tokens;
    if (output.isShorterThan(asked)) counters.output_short++;
    if (output.isLongerThan(asked, reply)) counters.output_long++;
    return output.tokens;
  }

  /** A request without the value that a limit names is not good, as in inference-perf. */
  #judge({ counters }: Tally, tokens: number, isImpatient: boolean): void {
    let missed = false;
    let unknown = false;
    for (const { of, limitMs, isPace, counter } of this.#goals) {
      const ms = of(this.latest);
      if (ms <= limitMs || (isPace && this.latest.paceAtMost <= limitMs)) counters[counter]++;
      else if (Number.isNaN(ms)) unknown = true;
      else missed = true;
    }
    if (unknown && !missed && !isImpatient) counters.good_unknown++;
    if (unknown || missed) return;
    counters.good++;
    if (isImpatient) counters.impatient_good++;
    counters.good_tokens += tokens;
  }
}
