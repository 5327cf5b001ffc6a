/** What waits for its time, earliest first: a binary heap. */
export class DueCalls<Entry extends { readonly at: number }> {
  #heap: Entry[] = [];

  get next(): Entry | undefined {
    return this.#heap[0];
  }

  add(entry: Entry): void {
    const heap = this.#heap;
    let at = heap.length;
    for (; at > 0 && entry.at < heap[(at - 1) >> 1]!.at; at = (at - 1) >> 1) {
      heap[at] = heap[(at - 1) >> 1]!;
    }
    heap[at] = entry;
  }

  advance(): void {
    const heap = this.#heap;
    const moving = heap.pop()!;
    if (heap.length === 0) return;
    let at = 0;
    for (let child = 1; child < heap.length; child = 2 * at + 1) {
      if (child + 1 < heap.length && heap[child + 1]!.at < heap[child]!.at) child++;
      if (moving.at < heap[child]!.at) break;
      heap[at] = heap[child]!;
      at = child;
    }
    heap[at] = moving;
  }

  /** In no order. */
  takeAll(): Entry[] {
    return this.#heap.splice(0);
  }
}
