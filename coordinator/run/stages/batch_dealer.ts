import { sum, sumOf } from "../../../shared/collections.ts";
import { apportion } from "../../../shared/load/apportion.ts";
import { type Row, rowCharacters } from "../../../shared/content/rows.ts";
import type { Params } from "../../../shared/protocol/calls.ts";
import { BATCH_FLUSH_MS, type Delta } from "../../../shared/protocol/messages.ts";
import { unlessGone } from "../../fleet/calling.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { Member } from "../../fleet/member.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";
import type { BatchLine } from "../../resume/journal.ts";
import type { RowSupply } from "../supply/row_supply.ts";
import type { BatchFile } from "./batch_file.ts";
import type { StageFollower } from "./stage_driver.ts";

type NumberedRow = Params<"batch_rows">[number];

interface Hand {
  readonly rows: Map<number, Row>;
  /** How many results its latest delta held: a fast agent needs more rows in reserve. */
  pace: number;
}

interface BatchParts {
  readonly fleet: Fleet;
  readonly ledger: StageLedger;
  readonly supply: RowSupply;
  readonly file: BatchFile;
  readonly concurrency: number;
  /** The report's figures, kept current. */
  readonly batch: { rows: number; redealt: number };
  /** Gets each delta, with its rows' lines, before they are written. */
  note?(member: Member, delta: Delta, lines: BatchLine[]): void;
  onError(error: unknown): void;
}

// How far the fleet may run ahead of the oldest unfinished row. This is what bounds memory.
const ROWS_AHEAD = 20_000;
const CHARACTERS_AHEAD = 64_000_000;
/** The most that an agent is dealt for its pace, since a burst of results may be of long rows. */
const RESERVE_CHARACTERS = 8_000_000;

/** Supplies every agent of a batch with rows, and reassigns those of an agent that goes. */
export class BatchDealer implements StageFollower {
  readonly #parts: BatchParts;
  readonly #hands = new Map<Member, Hand>();
  /** Rows already in the dataset's counts, which dealing them again must not add to. */
  readonly #counted = new WeakSet<Row>();
  #undealt: NumberedRow[] = [];
  #read: number;
  /** Of the rows that were read last. */
  #meanCharacters = 1;
  /** The rows from here on were not reached by an earlier try. */
  readonly #resumedBefore: number;
  #dealing = false;
  /** A fault in the file. The rows before it are finished and written before it ends the run. */
  #fault: { error: unknown } | null = null;

  constructor(parts: BatchParts) {
    this.#parts = parts;
    this.#read = parts.file.written;
    this.#resumedBefore = parts.file.waiting().reduce(
      (most, [index]) => Math.max(most, index + 1),
      0,
    );
    for (const member of parts.fleet.active) this.onJoined(member);
  }

  onJoined(member: Member): void {
    this.#hands.set(member, { rows: new Map(), pace: 0 });
  }

  onDelta(member: Member, delta: Delta): void {
    const [{ file, batch, note, onError }, { results }] = [this.#parts, delta];
    const hand = this.#hands.get(member);
    if (hand === undefined || results.length === 0) return note?.(member, delta, []);
    hand.pace = results.length;
    const finished = results.flatMap((result) => {
      const row = hand.rows.get(result.index);
      hand.rows.delete(result.index);
      return row ? [{ row, result }] : [];
    });
    try {
      file.add(finished, (lines) => note?.(member, delta, lines));
    } catch (error) {
      return onError(error);
    }
    batch.rows = file.written;
    this.onTick();
  }

  onGone(member: Member): void {
    const rows = [...this.#hands.get(member)?.rows ?? []].map(([index, row]) => ({ index, row }));
    this.#hands.delete(member);
    this.#undealt = this.#undealt.concat(rows).sort((a, b) => a.index - b.index);
    this.#parts.batch.redealt += rows.length;
  }

  onTick(): void {
    if (this.#dealing || this.#parts.ledger.stoppedAt !== null) return;
    this.#dealing = true;
    this.#deal().catch(this.#parts.onError).finally(() => this.#dealing = false);
  }

  #wish(member: Member): number {
    const slots = this.#parts.ledger.slotsOf(member);
    const hand = this.#hands.get(member);
    if (!hand || slots === 0 || member.state !== "active") return 0;
    // Enough to last while its results travel here and new rows travel back, twice over.
    const deltasAhead = 2 * Math.ceil(2 + member.sync.roundTrip / BATCH_FLUSH_MS);
    const most = Math.ceil(RESERVE_CHARACTERS / this.#meanCharacters);
    return Math.max(0, 2 * slots + Math.min(most, deltasAhead * hand.pace) - hand.rows.size);
  }

  async #deal(): Promise<void> {
    const { fleet, ledger, file, supply, onError } = this.#parts;
    const wished = sumOf(fleet.active, (member) => this.#wish(member));
    await this.#readAhead(wished - this.#undealt.length);
    if (this.#fault && file.written >= this.#read) throw this.#fault.error;
    if (supply.isSpent && file.written >= this.#read) return ledger.stop({ cutShort: false });
    const members = fleet.active;
    const wishes = members.map((member) => this.#wish(member));
    const dealt = Math.min(this.#undealt.length, sum(wishes));
    apportion(dealt, wishes).forEach((part, at) => {
      const rows = this.#undealt.splice(0, part);
      for (const [counted, group] of Map.groupBy(rows, ({ row }) => this.#counted.has(row))) {
        unlessGone(this.#give(members[at]!, group, counted)).catch(onError);
      }
    });
  }

  async #give(member: Member, rows: NumberedRow[], counted: boolean): Promise<void> {
    const { fleet, supply } = this.#parts;
    for (const { index, row } of rows) this.#hands.get(member)!.rows.set(index, row);
    const outcome = await member.call("batch_rows", rows);
    if (counted) return;
    for (const { row } of rows) this.#counted.add(row);
    await supply.countNumbered(outcome, fleet.active);
  }

  async #readAhead(wanted: number): Promise<void> {
    const { file, supply, concurrency } = this.#parts;
    const room = ROWS_AHEAD + 2 * concurrency - (this.#read - file.written);
    const count = Math.min(wanted, room);
    // A resumed batch may start out full of lines that wait for unread rows, so it reads on to those.
    const isFull = file.waitingCharacters > CHARACTERS_AHEAD && this.#read >= this.#resumedBefore;
    if (count <= 0 || supply.isSpent || isFull) return;
    const rows = await supply.take(count, this.#hands.size).catch((error) => {
      this.#fault = { error };
      return [];
    });
    if (rows.length > 0) this.#meanCharacters = sumOf(rows, rowCharacters) / rows.length;
    for (const row of rows) {
      const index = this.#read++;
      if (!file.has(index)) this.#undealt.push({ index, row });
    }
  }
}
