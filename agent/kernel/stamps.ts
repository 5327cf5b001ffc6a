import { CLOCK_REALTIME, libc, SO_TIMESTAMPNS, words } from "./libc.ts";

const READ_BYTES = 64 * 1024;
/** In 32-bit words: a `msghdr`, its one `iovec`, and a `cmsghdr` that holds a `timespec`. */
const CONTROL_LENGTH = 10;
const IOVEC = 14;
const CONTROL = 18;
const CONTROL_TYPE = CONTROL + 3;
const STAMP = CONTROL + 4;
const CONTROL_BYTES = 32;
const HEADER_WORDS = CONTROL + CONTROL_BYTES / 4;
/** Readings of the two clocks this close together give their offset well enough. */
const TIGHT_MS = 0.005;
const TRIES = 16;

/** Turns times on the wall clock, which can be set, into times on the monotonic one. */
export class WallOffset {
  #offset = NaN;
  #hasStepped = false;

  constructor(private readonly monotonic: () => number, private readonly wall: () => number) {}

  /** The two clocks tick alike, so only a step changes their offset. */
  check(): void {
    for (let tries = 0; tries < TRIES; tries++) {
      const before = this.monotonic();
      const wall = this.wall();
      const after = this.monotonic();
      const expected = wall + this.#offset;
      if (tries === 0) {
        if (expected >= before - TIGHT_MS && expected <= after + TIGHT_MS) return;
        this.#hasStepped = !Number.isNaN(expected);
      }
      this.#offset = (before + after) / 2 - wall;
      if (after - before <= TIGHT_MS) return;
    }
  }

  /** Whatever had arrived by the last `check` has been read. */
  caughtUp(): void {
    this.#hasStepped = false;
  }

  /** NaN for a stamp that may be from either side of a step. */
  toMonotonic(wall: number): number {
    return this.#hasStepped ? NaN : wall + this.#offset;
  }
}

/** Reads sockets into one buffer, with the time at which the kernel got the last packet read. */
class StampedReader {
  readonly bytes: Uint8Array<ArrayBuffer> = new Uint8Array(READ_BYTES);
  readonly offset: WallOffset = new WallOffset(() => performance.now(), () => this.#wallNow());
  /** C knows `bytes` and parts of this by address alone, so both live as long as the reader. */
  readonly #header = words(HEADER_WORDS);
  readonly #timespec = words(4);
  /** Counting from here keeps nanoseconds within a float's reach. */
  readonly #firstSecond = Math.floor(Date.now() / 1000);

  constructor() {
    const addressOf = (memory: BufferSource): bigint =>
      Deno.UnsafePointer.value(Deno.UnsafePointer.of(memory));
    const header = addressOf(this.#header);
    const longs = new BigUint64Array(this.#header.buffer);
    longs.set([0n, 0n, header + BigInt(4 * IOVEC), 1n, header + BigInt(4 * CONTROL)]);
    longs.set([addressOf(this.bytes), BigInt(READ_BYTES)], IOVEC / 2);
    this.offset.check();
  }

  /** As `recvmsg`: the count of bytes, 0 at the end, or −1 with `errno` set. */
  read(fd: number): number {
    this.#header[CONTROL_LENGTH] = CONTROL_BYTES;
    return libc.recvmsg(fd, this.#header, 0);
  }

  /** Of the last read, on `performance.now()`'s scale. NaN where it has none to trust. */
  get stamp(): number {
    const header = this.#header;
    if (header[CONTROL_LENGTH] === 0 || header[CONTROL_TYPE] !== SO_TIMESTAMPNS) return NaN;
    return this.offset.toMonotonic(this.#msIn(header, STAMP));
  }

  #wallNow(): number {
    libc.clock_gettime(CLOCK_REALTIME, this.#timespec);
    return this.#msIn(this.#timespec, 0);
  }

  #msIn(memory: Int32Array, at: number): number {
    return (memory[at]! - this.#firstSecond | 0) * 1e3 + memory[at + 2]! / 1e6;
  }
}

let shared: StampedReader | undefined;

/** Each read is parsed before the next begins, so every socket of a thread can use one reader. */
export function sharedReader(): StampedReader {
  return shared ??= new StampedReader();
}
