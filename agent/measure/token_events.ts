// An event is not a token. One without text may be a token (a special one, or part of a character),
// an opening or a keep-alive; one with text may be several; and some tokens get no event at all.
// The billed count tells which, helped by the looks of the text and the spacing of the events.
import { type Arrivals, Weight } from "../api/arrivals.ts";
import { Kind } from "../api/completion_event.ts";
import type { Reply } from "../api/target.ts";
import { StreamOutline } from "./stream_outline.ts";
import type { OutputCount } from "./usage.ts";

/** So many events without text may open a stream: a role, and an empty chunk. */
const MOST_OPENINGS = 2;
/** `<think>` and `</think>`, each with a line break, may be billed as reasoning and get no event. */
const TAGS = 4;
/** Streamed reasoning that can hold less than this share of what was billed is a summary of it. */
const SUMMARY_SHARE = 0.75;

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(value, high));
}

/** Which events of a stream held its tokens, and how many. One object serves all replies. */
export class TokenEvents {
  count = 0;
  /** For each of them, its place among the arrivals and its time. */
  places: Int32Array = new Int32Array(0);
  times: Float64Array = new Float64Array(0);
  /** The output tokens, less reasoning that was billed and not streamed. */
  tokens = 0;
  /** Those of them that neither an event nor the text accounts for. */
  unplaced = 0;
  /** Each event says how many tokens have been billed, so nothing has to be inferred. */
  running = false;
  /** When the first token came. NaN if blanks came first, and no `usage` tells what they were. */
  firstAt = NaN;

  #arrivals!: Arrivals;
  #chunks = 0;
  /** The tokens taken to be in an event without text. */
  #perBlank = 1;
  readonly #outline = new StreamOutline();
  readonly #text = new Weight();
  readonly #head = new Weight();

  read(reply: Reply, output: OutputCount): void {
    const { arrivals } = reply;
    const outline = this.#outline;
    this.#arrivals = arrivals;
    this.#chunks = reply.chunks;
    outline.read(arrivals, 0);
    const { firstText } = outline;
    const summarised = output.reasoning > 0 && this.#skipSummary(output);
    const hidden = summarised ? output.reasoning : this.#hiddenReasoning(output);
    this.tokens = output.tokens - hidden;
    this.count = this.unplaced = 0;
    this.#perBlank = 1;
    this.running = false;
    if (this.places.length < arrivals.count) {
      this.places = new Int32Array(2 * arrivals.count);
      this.times = new Float64Array(2 * arrivals.count);
    }
    if (this.#chunks === 0 && !outline.anchor(this.tokens)) this.unplaced = this.tokens;
    else if (output.by !== "server") this.#pickUnbilled();
    else if (this.#billsAsItGoes(output.tokens)) this.#pickBilled();
    else if (this.tokens <= this.#chunks) this.#pick(outline.firstText, outline.lastText, false);
    else this.#infer(reply.startedAt);
    const known = this.count > 0 && (output.by === "server" || firstText <= MOST_OPENINGS);
    this.firstAt = summarised ? arrivals.timeOf(firstText) : known ? this.times[0]! : NaN;
  }

  /** The tokens after the nth of these events, the unplaced included; 0 if that is mere guesswork. */
  tokensAfter(nth: number): number {
    const { count, tokens, places } = this;
    const arrivals = this.#arrivals;
    if (this.running) {
      return arrivals.billedBy(places[count - 1]!) - arrivals.billedBy(places[nth]!);
    }
    if (tokens <= count) return tokens - Math.max(1, Math.round(tokens * (nth + 1) / count));
    const text = this.#text;
    const head = this.#head;
    this.#weigh(places[nth]! + 1, head);
    const inText = tokens - this.unplaced - (count - text.events) * this.#perBlank;
    const open = Math.max(0, inText - text.least);
    const byLength = Math.round(inText * head.bytes / Math.max(text.bytes, 1));
    const inHead = inText < text.least
      ? Math.max(head.events, byLength)
      : clamp(byLength, head.least, Math.min(head.most, head.least + open));
    const after = Math.round(tokens - inHead - (nth + 1 - head.events) * this.#perBlank);
    return open > 0 && inHead > head.events && inHead > after ? 0 : after;
  }

  /** A summary of the reasoning says nothing of its pace, so then only the answer is timed. */
  #skipSummary({ tokens, reasoning }: OutputCount): boolean {
    const arrivals = this.#arrivals;
    const { firstText, lastText } = this.#outline;
    if (this.#chunks === 0 || arrivals.kindOf(firstText) !== Kind.reasoning) return false;
    let answer = firstText;
    while (answer <= lastText && arrivals.kindOf(answer) < Kind.answer) answer++;
    if (answer >= reasoning * SUMMARY_SHARE || this.#billsAsItGoes(tokens)) return false;
    const summary = this.#head;
    this.#weigh(answer, summary);
    const most = summary.most + answer - summary.events + TAGS;
    if (most >= reasoning * SUMMARY_SHARE) return false;
    this.#chunks -= summary.events;
    this.#outline.read(arrivals, answer);
    return true;
  }

  #hiddenReasoning({ tokens, reasoning }: OutputCount): number {
    if (reasoning === 0) return 0;
    const { open, firstText, close } = this.#outline;
    if (this.#chunks > 0 && this.#arrivals.kindOf(firstText) === Kind.reasoning) return 0;
    // Each may also have had an event without text, and then nearly all tokens have one.
    const blanks = Math.min(firstText, close) - open;
    if (blanks >= reasoning * 0.9 && tokens - (close - open) < reasoning / 2) return 0;
    return clamp(tokens - this.#chunks, 0, reasoning);
  }

  #billsAsItGoes(total: number): boolean {
    const arrivals = this.#arrivals;
    const { firstText, lastText, close } = this.#outline;
    if (arrivals.billedBy(firstText) === 0) return false;
    const last = this.#chunks > 1 ? lastText : close - 1;
    // Some servers repeat one count on every event, or count each event alone.
    return last > 0 && arrivals.billedBy(last) > arrivals.billedBy(last - 1) &&
      arrivals.billedBy(last) >= this.#chunks && arrivals.billedBy(arrivals.count - 1) <= total;
  }

  #pickBilled(): void {
    const arrivals = this.#arrivals;
    const end = this.#outline.end();
    this.running = true;
    for (let event = 0, billed = 0; event < end; billed = arrivals.billedBy(event++)) {
      const grew = arrivals.billedBy(event) > billed;
      if (grew || arrivals.kindOf(event) >= Kind.reasoning) this.#take(event);
    }
    const first = this.places[0]!;
    this.#weigh(first + 1, this.#head);
    const hidden = Math.max(0, arrivals.billedBy(arrivals.count - 1) - this.tokens);
    const usual = this.tokensAfter(0) / Math.max(this.count - 1, 1);
    this.unplaced = Math.max(
      0,
      arrivals.billedBy(first) - hidden - Math.max(this.#head.most, usual),
    );
  }

  #pickUnbilled(): void {
    const { firstText, lastText } = this.#outline;
    this.#pick(firstText, lastText, false);
    this.#weigh(this.#arrivals.count, this.#text);
    // Chunks may have been counted as tokens, and a tokenizer cannot count those without text.
    this.unplaced = Math.max(0, Math.max(this.#text.least, lastText - firstText + 1) - this.tokens);
  }

  /** More tokens were billed than there are events with text. */
  #infer(startedAt: number): void {
    const { tokens } = this;
    const outline = this.#outline;
    const text = this.#text;
    const { close } = outline;
    const open = outline.startsWithOpening(startedAt, tokens) ? 1 : outline.open;
    const end = outline.end();
    if (tokens === end - open && outline.firstInStep(open, true) === open) {
      return this.#pick(open, end - 1, true);
    }
    this.#weigh(this.#arrivals.count, text);
    const oneEach = tokens === close - open || tokens === close - outline.open;
    // Where events with text hold several tokens each, so do those without.
    const each = !oneEach && text.least > 1.1 * text.events ? text.least / text.events : 1;
    const outOfStep = this.#pickWithBlanks(open, oneEach, each);

    const blanks = this.count - text.events;
    const spare = tokens - text.least;
    const inText = each === 1 && text.singles >= text.events / 2 ? text.likely : text.most;
    this.#perBlank = clamp(spare / Math.max(blanks, 1), 1, each);
    // Events without text whose gaps did not fit may still have been tokens. With several tokens in
    // each event, the count cannot show that.
    const doubted = each > 1 ? Math.min(outOfStep * each, spare) : 0;
    this.unplaced = Math.round(Math.max(0, tokens - inText - blanks * this.#perBlank, doubted));
  }

  /**
   * Assigns the tokens that the text does not account for to events without text, `each` tokens to
   * an event: first to those amid the text, then after it, then before it, and last to the finish.
   * Returns how many events before the text were left out because their gaps did not fit.
   */
  #pickWithBlanks(open: number, oneEach: boolean, each: number): number {
    const { tokens } = this;
    const outline = this.#outline;
    const text = this.#text;
    const { firstText, lastText, close } = outline;
    const withText = Math.max(this.#chunks, 1);
    let left = Math.ceil((tokens - (oneEach ? withText : Math.max(text.least, withText))) / each);

    const amid = lastText - firstText + 1 - withText;
    const takesAmid = left >= amid;
    if (takesAmid) left -= amid;

    const last = lastText + clamp(close - 1 - lastText, 0, left);
    left -= last - lastText;

    const earliest = clamp(firstText - left, open, firstText);
    const first = outline.firstInStep(earliest, oneEach && firstText - earliest > 1);
    left -= firstText - first;

    const inFinish = each > 1 ? Math.min(left * each, Math.max(tokens - text.most, each)) : left;
    const takesFinish = last === close - 1 && outline.finishHolds(inFinish, tokens, first);
    this.#pick(first, takesFinish ? close : last, takesAmid);
    return first - earliest;
  }

  #weigh(end: number, into: Weight): void {
    this.#arrivals.weigh(this.#outline.open, end, into);
  }

  /** Blanks amid the text are taken only `withBlanks`. */
  #pick(first: number, last: number, withBlanks: boolean): void {
    const arrivals = this.#arrivals;
    const { firstText, lastText } = this.#outline;
    const all = withBlanks || lastText - firstText < this.#chunks;
    for (let event = first; event <= last; event++) {
      const outside = event <= firstText || event >= lastText;
      if (all || outside || arrivals.kindOf(event) >= Kind.reasoning) this.#take(event);
    }
  }

  #take(event: number): void {
    this.places[this.count] = event;
    this.times[this.count++] = this.#arrivals.timeOf(event);
  }
}
