import { counted } from "../../../shared/text.ts";
import { embeddedJson } from "../../../shared/content/request.ts";
import { BadRecord, isBlank, shown } from "../records/source_record.ts";
import { NumberColumn } from "./number_column.ts";

/** At 8 bytes each, they must fit one message to an agent. */
const MAX_BLOCK_IDS = 50_000_000;
const USUAL_SIZES = Array.from({ length: 14 }, (_, power) => 2 ** power);

export function blockIdsIn(value: unknown, key: string): number[] {
  const ids = isBlank(value) ? [] : embeddedJson(value);
  if (!Array.isArray(ids)) throw new BadRecord(`${key} is ${shown(ids)}, not a list`);
  return ids.every(Number.isInteger) ? ids : ids.map((id) => {
    const number = typeof id === "string" && /^\d+$/.test(id) ? Number(id) : id;
    if (Number.isInteger(number)) return number;
    throw new BadRecord(`${key} holds ${shown(id)}, not a whole number`);
  });
}

/** Collects a trace's `hash_ids`, and finds which of the possible block sizes every row fits. */
export class BlockColumn {
  readonly #ids = new NumberColumn(Float64Array);
  readonly #ends = new NumberColumn(Uint32Array);
  #sizes: readonly number[];

  /** `sizes` are in order of preference. */
  constructor(sizes: readonly number[]) {
    this.#sizes = sizes;
  }

  /** Null if no row has had ids. */
  get size(): number | null {
    return this.#ids.length === 0 ? null : this.#sizes[0]!;
  }

  add(value: unknown, inputTokens: number): void {
    const ids = blockIdsIn(value, "hash_ids");
    if (ids.length > 0) this.#narrow(ids.length, inputTokens);
    if (this.#ids.length + ids.length > MAX_BLOCK_IDS) {
      const limit = MAX_BLOCK_IDS.toLocaleString("en-US");
      throw new BadRecord(`the trace is over the limit of ${limit} hash_ids; keep the rows above`);
    }
    for (const id of ids) this.#ids.push(id);
    this.#ends.push(this.#ids.length);
  }

  /** `order` lists the rows as they are sorted. */
  finish(order: Uint32Array | null): { blockIds: Float64Array; blockEnds: Uint32Array } {
    const [ids, ends] = [this.#ids.finish(), this.#ends.finish()];
    if (ids.length === 0) return { blockIds: ids, blockEnds: new Uint32Array(0) };
    if (order === null) return { blockIds: ids, blockEnds: ends };
    const blockIds = new Float64Array(ids.length);
    let end = 0;
    const blockEnds = order.map((row) => {
      const own = ids.subarray(row === 0 ? 0 : ends[row - 1], ends[row]);
      blockIds.set(own, end);
      return end += own.length;
    });
    return { blockIds, blockEnds };
  }

  #narrow(count: number, tokens: number): void {
    const fits = (size: number): boolean =>
      count >= Math.floor(tokens / size) && count <= Math.ceil(tokens / size);
    const [size] = this.#sizes as [number];
    this.#sizes = this.#sizes.filter(fits);
    if (this.#sizes.length > 0) return;
    const other = USUAL_SIZES.findLast(fits);
    throw new BadRecord(
      `${counted(tokens, "input token")} need ${Math.ceil(tokens / size)} hash_ids, one for each ` +
        `${size}, not ${count}. If this trace's blocks have another size, set its block_size` +
        (other === undefined ? "" : ` (${other} fits this row)`),
    );
  }
}
