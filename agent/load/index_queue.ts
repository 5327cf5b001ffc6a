import {
  carve,
  countBelow,
  cutAfter,
  ENDLESS,
  type Stripe,
  stripesBelow,
  stripesFrom,
} from "../../shared/load/stripe.ts";

/** The indices of a set of stripes, in ascending order: a heap on each stripe's next index. */
export class IndexQueue {
  /** Grows with every change but `advance`. */
  revision = 0;
  #heap: Stripe[] = [];

  get stripes(): readonly Stripe[] {
    return this.#heap;
  }

  /** Undefined once empty. */
  get next(): number | undefined {
    return this.#heap[0]?.first;
  }

  get size(): number {
    return countBelow(this.#heap, ENDLESS);
  }

  has(index: number): boolean {
    return this.#heap.some(({ first, step, end }) =>
      index >= first && index < end && (index - first) % step === 0
    );
  }

  add(stripes: readonly Stripe[]): void {
    this.#heap.push(...stripes);
    this.keepBelow(Infinity);
  }

  keepBelow(cut: number): void {
    this.revision++;
    // A sorted array is a valid heap.
    this.#heap = stripesBelow(this.#heap, cut).sort((a, b) => a.first - b.first);
  }

  /** Returns how many were dropped. */
  dropBelow(cut: number): number {
    const dropped = countBelow(this.#heap, cut);
    this.#heap = stripesFrom(this.#heap, cut);
    this.keepBelow(Infinity);
    return dropped;
  }

  /** Removes and returns the highest `count` indices. */
  takeLast(count: number): Stripe[] {
    const cut = cutAfter(this.#heap, this.size - count);
    const taken = stripesFrom(this.#heap, cut);
    this.keepBelow(cut);
    return taken;
  }

  /** Removes about `part` of the indices from `cut` on. `rest` are those that stay from there on. */
  carve(cut: number, part: number): { carved: Stripe[]; rest: Stripe[] } {
    const pieces = carve(stripesFrom(this.#heap, cut), part);
    this.keepBelow(cut);
    this.add(pieces.rest);
    return pieces;
  }

  advance(): void {
    const heap = this.#heap;
    let moving = heap[0]!;
    moving.first += moving.step;
    if (moving.first >= moving.end) {
      moving = heap.pop()!;
      if (heap.length === 0) return;
    }
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && heap[child + 1]!.first < heap[child]!.first) child++;
      if (moving.first < heap[child]!.first) break;
      heap[at] = heap[child]!;
      at = child;
    }
    heap[at] = moving;
  }
}
