function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
  return bits ^ (bits >>> 15);
}

const TWO_TO_32 = 2 ** 32;

/**
 * A seeded generator (sfc32). Its sequence is a pure function of its keys, such as
 * (seed, purpose, stage, index), so any agent can compute any request without walking the others.
 */
export class Random {
  #a = 0;
  #b = 0;
  #c = 0;
  #d = 0;

  constructor(seed: number, first = 0, second = 0, third = 0) {
    this.reseed(seed, first, second, third);
  }

  /** Restarts on other keys (safe integers), without allocating. */
  reseed(seed: number, first = 0, second = 0, third = 0): this {
    this.#a = 0x243f6a88;
    this.#b = 0x13198a2e;
    this.#c = 0x03707344;
    this.#d = 1;
    this.#absorb(seed);
    this.#absorb(first);
    this.#absorb(second);
    this.#absorb(third);
    for (let round = 0; round < 4; round++) this.uint32();
    return this;
  }

  #absorb(key: number): void {
    this.#a = scramble(this.#a ^ key);
    this.#b = scramble(this.#b ^ (key / TWO_TO_32)) + this.#a | 0;
    this.uint32();
  }

  uint32(): number {
    const result = (this.#a + this.#b | 0) + this.#d | 0;
    this.#d = this.#d + 1 | 0;
    this.#a = this.#b ^ (this.#b >>> 9);
    this.#b = this.#c + (this.#c << 3) | 0;
    this.#c = ((this.#c << 21) | (this.#c >>> 11)) + result | 0;
    return result >>> 0;
  }

  /** Uniform, strictly between 0 and 1. */
  uniform(): number {
    return (this.uint32() + 0.5) / TWO_TO_32;
  }

  /** A whole number from 0 to `limit` − 1. */
  below(limit: number): number {
    return Math.floor(this.uniform() * limit);
  }

  normal(): number {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }

  /** The logarithm of a gamma variate (Marsaglia and Tsang); small shapes would underflow without it. */
  logGamma(shape: number): number {
    if (shape < 1) return this.logGamma(shape + 1) + Math.log(this.uniform()) / shape;
    const d = shape - 1 / 3;
    const c = 1 / Math.sqrt(9 * d);
    while (true) {
      const x = this.normal();
      const v = (1 + c * x) ** 3;
      if (v > 0 && Math.log(this.uniform()) < x * x / 2 + d * (1 - v + Math.log(v))) {
        return Math.log(d * v);
      }
    }
  }
}

/** The key that follows the seed, so that no two uses of one seed share a sequence. */
export const PURPOSE = {
  arrival: 1,
  adapter: 2,
  inputLength: 3,
  outputLength: 4,
  words: 5,
  group: 6,
  systemLength: 7,
  turns: 8,
  pause: 9,
  abandon: 10,
  newConnection: 11,
  media: 20,
} as const;

/** The fractions of its multiples spread evenly from 0 to 1, where random draws would clump. */
export const GOLDEN_RATIO: number = (Math.sqrt(5) - 1) / 2;
