import { PREFLIGHT_MARK } from "../../shared/protocol/server_info.ts";
import type { MediaItem } from "./media.ts";

/** `rejected`: a refusal of the dialect's own. `disconnected`: the client left first. */
export type Outcome = "open" | "completed" | "rejected" | "faulted" | "disconnected";

/** One request of the load, or a preflight. Times are epoch milliseconds with fractions. */
export class RequestRecord {
  /** The text that was tokenized: for a chat, the rendered template. */
  prompt = "";
  promptIds: number[] = [];
  promptTokens = 0;
  /** Of each input of embeddings, or each pair of a rerank. */
  inputTokens: number[] = [];
  /** Their tokens are among those of the prompt. */
  media: MediaItem[] = [];
  /** The length before a silent truncation. */
  truncatedFrom: number | null = null;
  cachedTokens = 0;
  /** When it left the queue. */
  startedAt: number | null = null;
  /** When each event holding text or reasoning was written. */
  chunkTimes: number[] = [];
  /** The answer, without reasoning. */
  output = "";
  outputTokens = 0;
  status: number | null = null;
  endedAt: number | null = null;
  outcome: Outcome = "open";

  constructor(
    /** From 0, in order of arrival; -1 for a preflight. */
    readonly index: number,
    readonly arrivedAt: number,
    readonly path: string,
    /** Names in lower case. */
    readonly headers: Record<string, string>,
    readonly body: Record<string, unknown>,
    readonly clientPort: number,
    /** Open requests on arrival, this one included. */
    readonly inFlight: number,
  ) {}

  /** It came before the load, and is kept apart from it in the log. */
  get isPreflight(): boolean {
    return this.index < 0;
  }
}

/** A request to any other route. */
type CallRecord = Pick<RequestRecord, "path" | "headers" | "body"> & { method: string };

type Arrival = Pick<RequestRecord, "arrivedAt" | "headers" | "body">;

export function epochMs(): number {
  return performance.timeOrigin + performance.now();
}

/** What the simulator truly received and sent. */
export class SimulatorLog {
  readonly requests: RequestRecord[] = [];
  readonly preflights: RequestRecord[] = [];
  readonly calls: CallRecord[] = [];
  arrivals = 0;
  finishes = 0;
  peakInFlight = 0;
  connections = 0;
  openConnections = 0;
  /** Calls to tokenize, detokenize and template routes. */
  tokenizeCalls = 0;
  peakTokenizeConcurrency = 0;
  #tokenizing = 0;
  readonly #waiters: (() => void)[] = [];

  /** Resolves once `count` requests have arrived in all. */
  arrived(count: number): Promise<void> {
    return this.#when(() => this.arrivals >= count);
  }

  /** Resolves once `count` requests have ended in all, in whatever way. */
  finished(count: number): Promise<void> {
    return this.#when(() => this.finishes >= count);
  }

  begin(
    path: string,
    { arrivedAt, headers, body }: Arrival,
    port: number,
    keep: boolean,
  ): RequestRecord {
    if (headers["user-agent"]?.endsWith(PREFLIGHT_MARK)) {
      const record = new RequestRecord(-1, arrivedAt, path, headers, body, port, 1);
      if (keep) this.preflights.push(record);
      return record;
    }
    const index = this.arrivals++;
    const inFlight = this.arrivals - this.finishes;
    const record = new RequestRecord(index, arrivedAt, path, headers, body, port, inFlight);
    this.peakInFlight = Math.max(this.peakInFlight, inFlight);
    if (keep) this.requests.push(record);
    this.#wake();
    return record;
  }

  end(record: RequestRecord, outcome: Outcome): void {
    record.outcome = outcome;
    record.endedAt = epochMs();
    if (!record.isPreflight) this.finishes++;
    this.#wake();
  }

  beginTokenizing(): void {
    this.tokenizeCalls++;
    this.peakTokenizeConcurrency = Math.max(this.peakTokenizeConcurrency, ++this.#tokenizing);
  }

  endTokenizing(): void {
    this.#tokenizing--;
  }

  async #when(ready: () => boolean): Promise<void> {
    while (!ready()) await new Promise<void>((resolve) => this.#waiters.push(resolve));
  }

  #wake(): void {
    for (const resolve of this.#waiters.splice(0)) resolve();
  }
}
