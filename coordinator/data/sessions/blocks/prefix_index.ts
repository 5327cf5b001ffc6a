const TWO_TO_32 = 2 ** 32;

/** A number of 53 bits, never 0, for each prefix of a list of ids. */
export function prefixHashes(ids: ArrayLike<number>, seed = 0): Float64Array {
  const hashes = new Float64Array(ids.length);
  let [a, b] = [seed ^ 0x243f6a88, seed ^ 0x13198a2e];
  for (let at = 0; at < ids.length; at++) {
    const id = ids[at]!;
    a = Math.imul(a ^ id, 0x7feb352d) + b | 0;
    a ^= a >>> 15;
    b = Math.imul(b ^ Math.floor(id / TWO_TO_32) ^ a, 0x846ca68b) + 1 | 0;
    b ^= b >>> 13;
    hashes[at] = (b >>> 11) * TWO_TO_32 + (a >>> 0) || 1;
  }
  return hashes;
}

/** Remembers who first sent each prefix. It is off the heap, since a Map ends at 16 million. */
export class PrefixIndex {
  #hashes = new Float64Array(8);
  #senders = new Uint32Array(8);
  #size = 0;

  /** Adds a list's prefixes. Gives the longest that was there before, and who sent that first. */
  add(hashes: Float64Array, sender: number): { length: number; sender: number } {
    // With any prefix, all shorter ones are there too.
    let [length, absent] = [0, hashes.length + 1];
    while (absent - length > 1) {
      const middle = (length + absent) >>> 1;
      if (this.#hashes[this.#slotOf(hashes[middle - 1]!)] === 0) absent = middle;
      else length = middle;
    }
    const first = length === 0 ? sender : this.#senders[this.#slotOf(hashes[length - 1]!)]!;
    this.#reserve(this.#size += hashes.length - length);
    for (let at = length; at < hashes.length; at++) this.#put(hashes[at]!, sender);
    return { length, sender: first };
  }

  #slotOf(hash: number): number {
    const mask = this.#hashes.length - 1;
    let slot = hash & mask;
    while (this.#hashes[slot] !== 0 && this.#hashes[slot] !== hash) slot = slot + 1 & mask;
    return slot;
  }

  #put(hash: number, sender: number): void {
    const slot = this.#slotOf(hash);
    this.#hashes[slot] = hash;
    this.#senders[slot] = sender;
  }

  #reserve(size: number): void {
    const [hashes, senders] = [this.#hashes, this.#senders];
    if (size <= 0.75 * hashes.length) return;
    const slots = 2 ** Math.ceil(Math.log2(size / 0.75));
    [this.#hashes, this.#senders] = [new Float64Array(slots), new Uint32Array(slots)];
    for (const [slot, hash] of hashes.entries()) if (hash !== 0) this.#put(hash, senders[slot]!);
  }
}
