/** Random numbers that a prompt seeds, so that the same prompt always gets the same reply. */
export class PromptRandom {
  #state: number;

  constructor(ids: readonly number[]) {
    this.#state = ids.reduce((hash, id) => Math.imul(hash, 31) + id | 0, 7);
  }

  /** A signed 32-bit integer. */
  next(): number {
    return this.#state = Math.imul(this.#state, 1664525) + 1013904223 | 0;
  }
}
