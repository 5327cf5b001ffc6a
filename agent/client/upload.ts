import type { Wire } from "../http/wire.ts";

/** Copying and encrypting this much takes well under a millisecond. */
const BYTES_AT_ONCE = 512 * 1024;

/** Writes a request of megabytes a slice at a time, so that other requests are sent and read in between. */
export class Upload {
  /** Last first. A written piece is let go, since the reply may take minutes. */
  readonly #left: Uint8Array[];
  #offset = 0;

  /** Nothing may change the pieces. */
  constructor(private readonly wire: Wire, pieces: readonly Uint8Array[]) {
    this.#left = pieces.toReversed();
    this.#goOn();
  }

  get isWritten(): boolean {
    return this.#left.length === 0;
  }

  #goOn(): void {
    for (let room = BYTES_AT_ONCE; room > 0 && !this.isWritten;) {
      const piece = this.#left.at(-1)!;
      const slice = piece.subarray(this.#offset, this.#offset + room);
      room -= slice.length;
      this.#offset += slice.length;
      if (this.#offset === piece.length) {
        this.#left.pop();
        this.#offset = 0;
      }
      this.wire.write(slice, room === 0 && !this.isWritten ? () => this.#goOn() : undefined);
    }
  }
}
