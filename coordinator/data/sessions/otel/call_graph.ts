// Which calls of a trace wait for which, and for how long. It reads no clock and no text.

export interface Interval {
  readonly startMs: number;
  readonly endMs: number;
}

/** The search for implied links may take STEPS_PER_LINK × (links + SPARE_LINKS) steps. */
const STEPS_PER_LINK = 8;
const SPARE_LINKS = 64;

export class CallGraph {
  readonly #parents: (readonly number[])[] = [];
  readonly #byEnd: number[];
  #ended = 0;
  #latestEnded = -1;

  /** `calls` are in the order of their starts. */
  constructor(private readonly calls: readonly Interval[]) {
    this.#byEnd = [...calls.keys()].sort((a, b) => calls[a]!.endMs - calls[b]!.endMs || a - b);
  }

  /** Links the next call to those that it `reads`, and to the latest-started that had ended. */
  next(reads: Iterable<number>): { parents: number[]; gapMs: number } {
    const { calls } = this;
    const call = this.#parents.length;
    const { startMs } = calls[call]!;
    for (; this.#ended < calls.length; this.#ended++) {
      const other = this.#byEnd[this.#ended]!;
      if (other >= call || calls[other]!.endMs > startMs) break;
      this.#latestEnded = Math.max(this.#latestEnded, other);
    }
    const linked = new Set(reads);
    if (this.#latestEnded >= 0) linked.add(this.#latestEnded);
    const parents = this.#withoutImplied(linked);
    this.#parents.push(parents);
    const freeMs = parents.reduce((ms, it) => Math.max(ms, calls[it]!.endMs), calls[0]!.startMs);
    return { parents, gapMs: Math.max(0, startMs - freeMs) };
  }

  /**
   * Drops links that others imply. One that the bounded search misses is harmless, as that call
   * ends first anyway.
   */
  #withoutImplied(linked: ReadonlySet<number>): number[] {
    const ordered = [...linked].sort((a, b) => a - b);
    const implied = new Set<number>();
    const pending = [...ordered];
    let steps = STEPS_PER_LINK * (linked.size + SPARE_LINKS);
    while (pending.length > 0 && steps > 0) {
      for (const parent of this.#parents[pending.pop()!]!) {
        if (steps-- <= 0) break;
        if (parent < ordered[0]! || implied.has(parent)) continue;
        implied.add(parent);
        if (!linked.has(parent)) pending.push(parent);
      }
    }
    return ordered.filter((call) => !implied.has(call));
  }
}
