// What the arrivals of a reply's tokens show of the server's times. It takes three steps:
// 1. token_events.ts finds the events that held tokens, and the tokens that none accounts for.
// 2. bursts.ts finds the span from the first burst of those events to the last.
// 3. unplaced_tokens.ts decides whether the tokens without an event were made within that span.
// The pace is the span over the tokens within it. If a step cannot tell, there is none.
import { type NoTpot, Timing } from "../../shared/metrics/catalog.ts";
import { firstTimeFrom } from "../api/arrivals.ts";
import { Kind } from "../api/completion_event.ts";
import type { Reply } from "../api/target.ts";
import { Bursts } from "./bursts.ts";
import { Pauses } from "./pauses.ts";
import { TokenEvents } from "./token_events.ts";
import { fewOf, placeBySpacing, TOLERANCE } from "./unplaced_tokens.ts";
import type { OutputCount } from "./usage.ts";

/** A smaller share of the tokens changes TPOT too little to be worth placing. */
const IGNORED_SHARE = 0.02;

/** The times of one success. One object serves them all. */
export class TokenTimes extends Timing {
  readonly events: TokenEvents = new TokenEvents();
  /** The agent's own, for which no gateway is to blame. */
  readonly pauses: Pauses = new Pauses();
  noTpot: NoTpot | null = null;
  /** The gaps between the events are the server's, and not those of something that held them. */
  showsGaps = false;
  buffered = false;
  hidesReasoning = false;
  /** Tokens were billed and not seen, so a time is absent or TTFT may include them. */
  hidesTokens = false;

  readonly #bursts = new Bursts();

  read(reply: Reply, output: OutputCount): void {
    const { events } = this;
    const bursts = this.#bursts;
    events.read(reply, output);
    bursts.read(events, reply.startedAt);
    this.startedAt = reply.startedAt;
    this.endedAt = reply.endedAt;
    this.outputTokens = output.tokens;
    this.firstTokenAt = events.firstAt;
    this.firstAnswerAt = firstTimeFrom(reply.arrivals, Kind.answer);
    this.decodeGaps = bursts.gaps;
    this.decodeTokens = bursts.gaps > 0 ? events.tokensAfter(bursts.headEnd) : 0;
    this.hidesReasoning = events.tokens < output.tokens;
    this.hidesTokens = missesTokens(events, reply);
    this.buffered = bursts.heldMs > 0 && (events.count === 1 || !this.#pausedFor(bursts.heldMs));
    this.noTpot = this.#whyNoPace() ?? this.#place(output);
    if (this.noTpot === "tokens_unplaced") this.hidesTokens = true;
    this.decodeMs = this.noTpot === null && !this.interleaved ? bursts.spanMs : NaN;
    this.showsGaps = !this.interleaved && !this.buffered && !this.#cameAtOnce;
  }

  /**
   * A reply whose events were all read at once has no TPOT, but its TPOT cannot have been above
   * this.
   */
  get paceAtMost(): number {
    if (!this.#cameAtOnce || this.buffered || this.interleaved) return NaN;
    return (this.endedAt - this.startedAt) / (this.events.tokens - 1);
  }

  /**
   * The agent had paused, so the first token was read together with later ones and got their time.
   */
  get firstWasReadLate(): boolean {
    if (this.#bursts.headEnd === 0 || this.noTpot !== null) return false;
    return this.pauses.msWithin(this.firstTokenAt - 1, this.firstTokenAt) > 0;
  }

  get #cameAtOnce(): boolean {
    return this.noTpot === "at_once" || this.noTpot === "read_late";
  }

  /** Whether the agent's own pauses make up most of a delay. */
  #pausedFor(ms: number): boolean {
    return this.pauses.msWithin(this.startedAt, this.endedAt) > ms / 2;
  }

  #whyNoPace(): NoTpot | null {
    const { count, tokens } = this.events;
    if (tokens <= 1) return "one_token";
    if (count <= 1) return count === 1 ? "one_chunk" : "tokens_unplaced";
    if (this.decodeGaps > 0 && this.decodeTokens <= 0) return "one_chunk";
    if (!this.#bursts.isOneFlush) return null;
    return this.#pausedFor(this.endedAt - this.startedAt) ? "read_late" : "at_once";
  }

  #place(output: OutputCount): NoTpot | null {
    const { events } = this;
    const { tokens, unplaced, running } = events;
    if (output.by !== "server") {
      return unplaced > tokens * TOLERANCE ? "tokens_unplaced" : this.buffered ? "at_once" : null;
    }
    if (running || unplaced <= tokens * IGNORED_SHARE) return null;
    const latencyMs = this.endedAt - this.startedAt;
    const { within, hidden } = placeBySpacing(events, this.#bursts, this.decodeTokens, latencyMs);
    this.hidesTokens ||= hidden;
    if (within === null) return "tokens_unplaced";
    this.decodeTokens = within;
    return null;
  }
}

/** Whether tokens went unseen, as far as that is plain without looking at the gaps. */
function missesTokens(events: TokenEvents, { unread }: Reply): boolean {
  const { count, tokens, unplaced, running, firstAt } = events;
  if (count === 0) return tokens > 0;
  const few = fewOf(tokens);
  return Number.isNaN(firstAt) || unread > few || (unplaced > few && (running || count === 1));
}
