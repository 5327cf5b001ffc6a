import { METRICS, REQUEST_TIMES, type Timing } from "../../shared/metrics/catalog.ts";
import type { Identity } from "../../shared/metrics/exemplars.ts";
import type { PackedRecord } from "../../shared/metrics/packed_records.ts";
import type { BatchResult, Delta } from "../../shared/protocol/messages.ts";
import { Kind } from "../api/completion_event.ts";
import type { Capture, Reply } from "../api/target.ts";
import { ByteBuffer } from "../http/bytes.ts";
import { sentOf } from "../prompts/parts.ts";
import type { Sent } from "./sample.ts";
import type { TokenTimes } from "./token_times.ts";
import { believedCachedTokens, believedPromptTokens } from "./usage.ts";

const RECORD_BYTES_PER_DELTA = 500_000;

export interface Finished {
  readonly sent: Sent;
  readonly reply: Reply;
  /** Null unless it succeeded. */
  readonly outputTokens: number | null;
}

function toSeconds(ms: number): number {
  return Math.round(Math.max(ms, 0) * 1e6) / 1e9;
}

/** A user who hung up saw the first token, if it came. */
function keptTimes(
  dueAt: number | null,
  { arrivals, startedAt }: Reply,
  first: number | undefined,
): PackedRecord["times"] {
  if (first === undefined) return {};
  const at = arrivals.timeOf(first);
  const ttft = toSeconds(at - startedAt);
  return dueAt === null ? { ttft } : { ttft, ttft_from_due: toSeconds(at - dueAt) };
}

function timesOf(timing: Timing): PackedRecord["times"] {
  const times: PackedRecord["times"] = {};
  for (const name of REQUEST_TIMES) {
    const ms = METRICS[name].of(timing);
    if (!Number.isNaN(ms)) times[name] = toSeconds(ms);
  }
  return times;
}

/** Without a count to go by, as after a failure, they are the events with text. */
function tokenEventsOf({ arrivals }: Reply, timing: TokenTimes | null): number[] {
  if (timing === null) {
    return [...Array(arrivals.count).keys()].filter((at) => arrivals.kindOf(at) >= Kind.reasoning);
  }
  const events: number[] = [];
  for (let nth = 0; nth < timing.events.count; nth++) events.push(timing.events.places[nth]!);
  return events;
}

/** Only a success has a `timing`. `runStartAt` is the run's time 0 on the agent's clock. */
export function requestRecord(
  { sent, reply, outputTokens }: Finished,
  timing: TokenTimes | null,
  stage: number,
  runStartAt: number,
  identity: Identity,
): PackedRecord {
  const seconds = (time: number): number => Math.round((time - runStartAt) * 1e6) / 1e9;
  const events = tokenEventsOf(reply, timing);
  const { failure } = reply;
  const capture = reply.capture!;
  const isAbandoned = reply.tokensAtHangUp !== undefined;
  const counted = believedPromptTokens(sent.prompt, reply);
  return {
    stage,
    index: sent.index,
    outcome: reply.outcome,
    abandoned: isAbandoned || undefined,
    new_connection: sent.newConnection || undefined,
    failed_over: sent.failedOver || undefined,
    back_off: sent.backOffMs ? sent.backOffMs / 1000 : undefined,
    due: sent.dueAt === null ? null : seconds(sent.dueAt),
    start: seconds(reply.startedAt),
    end: seconds(reply.endedAt),
    chunk_times: events.map((event) => seconds(reply.arrivals.timeOf(event))),
    times: timing ? timesOf(timing) : isAbandoned ? keptTimes(sent.dueAt, reply, events[0]) : {},
    interleaved: timing?.interleaved ?? false,
    has_gaps: timing?.showsGaps ?? false,
    input_tokens: counted ?? sent.prompt.inputTokens,
    cached_tokens: believedCachedTokens(counted, reply) ?? undefined,
    output_tokens: outputTokens ?? reply.tokensAtHangUp ?? null,
    inputs: reply.inputs,
    media: sent.prompt.media,
    adapter: sent.adapter,
    session: sent.prompt.session,
    turn: sent.prompt.turnNumber,
    request_id: identity.request_id,
    replica: identity.replica,
    headers: identity.headers,
    error: failure &&
      { label: failure.label, error_type: failure.type, error_msg: failure.message },
    request: capture.request.length,
    response: capture.response.length,
    chunks: events.map((event) => capture.chunks[event]!),
    usage: capture.usage,
  };
}

export function batchResult({ sent, reply, outputTokens }: Finished): BatchResult {
  const { failure } = reply;
  return {
    index: sent.index,
    sent: sent.prompt.truncated ? sentOf(sent.prompt) : undefined,
    completion: failure ? null : reply.text,
    otherText: failure ? undefined : reply.otherText || undefined,
    inputTokens: believedPromptTokens(sent.prompt, reply) ?? sent.prompt.inputTokens,
    outputTokens,
    error: failure && `${failure.label}: ${failure.message}`,
  };
}

/** The per-request records that wait for the next delta, with their requests and responses. */
export class PendingRecords {
  #records: PackedRecord[] = [];
  readonly #bodies = new ByteBuffer();

  get isFull(): boolean {
    return this.#bodies.length > RECORD_BYTES_PER_DELTA;
  }

  add(record: PackedRecord, { request, response }: Capture): void {
    this.#records.push(record);
    this.#bodies.append(request, 0, request.length);
    this.#bodies.append(response, 0, response.length);
  }

  /** Valid until `clear`. */
  forDelta(): Pick<Delta, "records" | "bodies"> {
    const records = this.#records;
    return records.length > 0 ? { records, bodies: this.#bodies.view() } : { records };
  }

  /** Keeps its buffer only if more records are about to come. */
  clear(expectsMore: boolean): void {
    this.#records = [];
    this.#bodies.clear(expectsMore ? 4 * RECORD_BYTES_PER_DELTA : 0);
  }
}
