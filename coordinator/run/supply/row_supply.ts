import pLimit from "p-limit";
import { sum, sumOf, tabulate } from "../../../shared/collections.ts";
import { apportion } from "../../../shared/load/apportion.ts";
import { type Row, rowCharacters } from "../../../shared/content/rows.ts";
import { collectGarbage } from "../../../shared/process/garbage.ts";
import {
  type Holding,
  ROW_COUNTS,
  type RowCounts,
  type RowOutcome,
} from "../../../shared/protocol/preparation.ts";
import { counted } from "../../../shared/text.ts";
import type { Dataset } from "../../data/datasets/dataset.ts";
import { TOKENIZE_CALLS_AT_ONCE, unlessGone, withEach } from "../../fleet/calling.ts";
import type { Member } from "../../fleet/member.ts";
import type { WorkloadState } from "../../results/workload_state.ts";
import type { Place } from "../../resume/journal.ts";
import { filterWarnings, nothingToSend } from "./row_words.ts";
import { SkippedRows } from "./skipped_rows.ts";

const FEWEST_ROWS_A_CALL = 4;
const MOST_ROWS_A_CALL = 500;
const CHARACTERS_A_CALL = 2_000_000;
/** Long rows outlive the young heap, and V8 would let hundreds of megabytes of them pile up. */
const CHARACTERS_A_COLLECTION = 24_000_000;

/** Rows are new from the file, moved from another agent, or held by another agent too. */
type Origin = "file" | "moved" | "copies";

type RowPlace = NonNullable<Place["rows"]>;

function isActive({ state }: Member): boolean {
  return state === "active";
}

/** Deals the dataset's rows, each to one agent, and no more of them than the stages will use. */
export class RowSupply {
  readonly #dataset: Dataset;
  readonly #state: WorkloadState;
  readonly #counts: RowCounts = tabulate(ROW_COUNTS, () => 0);
  readonly #holdings = new Map<Member, Holding>();
  /** Rows known to be usable, to copy to agents that have none when the file runs out. */
  readonly #spares: Row[][] = [];
  /** The first message of each code. */
  readonly #warned = new Map<string, string>();
  /** A stage may be topped up while the next is supplied, and the file has one reader. */
  readonly #inTurn = pLimit(1);
  #taken = 0;
  #uncollected = 0;
  #ended = false;
  #skipped: SkippedRows | null = null;
  readonly #knownMismatch: boolean;

  /** `knownMismatch`: calibration has shown that the server counts otherwise than the tokenizer. */
  constructor(dataset: Dataset, state: WorkloadState, knownMismatch: boolean) {
    this.#knownMismatch = knownMismatch;
    this.#dataset = dataset;
    this.#state = state;
    const { name, unusableInAll: unusable = dataset.unusable, reading } = dataset;
    state.findings.dataset = { name, rows: this.#counts, unusable, reading };
  }

  /** Whether every row of the dataset has been dealt. */
  get isSpent(): boolean {
    return this.#ended;
  }

  get place(): RowPlace {
    return { taken: this.#taken, counts: { ...this.#counts } };
  }

  /** Skips the rows that the run took before it was cut, also those that a warm-up just left unused. */
  async goTo({ taken, counts }: RowPlace, members: readonly Member[]): Promise<void> {
    Object.assign(this.#counts, counts);
    if (this.#ended || taken === 0) return;
    const skipped = new SkippedRows();
    for (const member of members) {
      await skipped.addAll(() =>
        unlessGone(member.call("return_rows", MOST_ROWS_A_CALL, this.#state))
      );
    }
    await skipped.addAll(async () =>
      this.#taken < taken ? await this.take(Math.min(MOST_ROWS_A_CALL, taken - this.#taken), 1) : []
    );
    [this.#skipped, this.#ended] = [skipped, false];
  }

  [Symbol.dispose](): void {
    this.#skipped?.[Symbol.dispose]();
  }

  #takeSkipped(count: number, characters: number): Row[] {
    const rows = this.#skipped?.take(count, characters) ?? [];
    if (rows.length === 0) return rows;
    const message = `${this.#dataset.name} ran out after the run was resumed, so rows that were ` +
      "dealt before are dealt again, and may hit the server's cache.";
    this.#state.warn({ code: "resumed_rows_reused", message });
    return rows;
  }

  /** The next rows: at most `count`, and no more text than suits a call to each of `agents`. */
  async take(count: number, agents: number): Promise<Row[]> {
    const rows = await this.#inTurn(() => this.#dataset.take(count, CHARACTERS_A_CALL * agents));
    const again = rows.length === 0 ? this.#takeSkipped(count, CHARACTERS_A_CALL * agents) : [];
    if (again.length > 0) return again;
    this.#ended = rows.length === 0;
    this.#uncollected += sumOf(rows, rowCharacters);
    if (this.#uncollected > CHARACTERS_A_COLLECTION) {
      this.#uncollected = 0;
      collectGarbage("major");
    }
    return rows.map((row) => ({ ...row, ordinal: this.#taken++ }));
  }

  /** The next row, and its place among all the dataset's records, usable or not. */
  async takePlaced(): Promise<{ place: number; row: Row } | null> {
    const [row] = await this.take(1, 1);
    return row ? { place: row.ordinal! + this.#dataset.unusable.count, row } : null;
  }

  /**
   * Counts rows that were dealt by index. The first mismatch has the whole fleet align its rows
   * from then on, and returns true.
   */
  async countNumbered(outcome: RowOutcome, fleet: readonly Member[]): Promise<boolean> {
    const wasAligning = this.#alignAll;
    this.#count(outcome);
    if (!this.#alignAll || wasAligning) return false;
    await this.#offerNothing(fleet);
    return true;
  }

  /** Shows how many rows are ready, and how many were skipped. The file may have fewer than `wanted`. */
  showProgress(wanted: number, ready: number = this.#counts.kept): void {
    const { filtered, dropped } = this.#counts;
    const vain = filtered + dropped > 0
      ? `, ${(filtered + dropped).toLocaleString("en-US")} passed over`
      : "";
    this.#state.activity = `Preparing prompts: ${ready.toLocaleString("en-US")} of up to ${
      counted(wanted, "row")
    }${vain}`;
  }

  /** Throws unless some row that was dealt can be sent. */
  requireAny(): void {
    if (this.#counts.kept === 0) throw this.#nothingToSend();
  }

  /** Returns once each agent holds as many unused rows as it needs, or there are no more. */
  async fill(
    needs: ReadonlyMap<Member, number>,
    signal: AbortSignal,
    { quiet = false }: { quiet?: boolean } = {},
  ): Promise<void> {
    const members = [...needs.keys()];
    await this.#offerNothing(members);
    const total = sum([...needs.values()]);
    const atStart = new Map(members.map((member) => [member, this.#holdings.get(member)?.taken]));
    const lack = (member: Member): number => {
      const holding = this.#holdings.get(member);
      if (!holding || holding.full || !isActive(member)) return 0;
      // Rows that a running stage uses meanwhile count as supplied, or this loop would never end.
      const taken = holding.taken - (atStart.get(member) ?? 0);
      return Math.max(0, needs.get(member)! - taken - holding.unused);
    };
    // A leaving agent would take its unused rows with it.
    await this.#moveSurplus(needs, lack, signal, ({ state }) => state === "leaving");
    while (!this.#ended) {
      signal.throwIfAborted();
      const hungry = members.filter((member) => lack(member) > 0);
      if (hungry.length === 0) break;
      if (!quiet) this.showProgress(total, total - sumOf(hungry, lack));
      // The least supplied go first, so that a short file is spread over the whole fleet.
      hungry.sort((a, b) => lack(b) / needs.get(b)! - lack(a) / needs.get(a)!);
      await this.#dealRound(hungry.slice(0, TOKENIZE_CALLS_AT_ONCE), lack);
    }
    // Agents with nothing to send get copies, for which one usable row must have been found.
    while (!this.#ended && this.#spares.length === 0 && members.some(isActive)) {
      signal.throwIfAborted();
      if (!quiet) this.showProgress(1);
      await this.#dealRound([members.find(isActive)!], () => 1);
    }
    if (this.#ended) await this.#moveSurplus(needs, lack, signal, isActive);
    // A mismatch that one agent found late also applies to the rows that the others hold.
    if (this.#alignAll) await this.#offerNothing(members);
    await this.#supplyEmptyHanded(members.filter(isActive));
  }

  #count({ counts, warnings }: RowOutcome): void {
    for (const name of ROW_COUNTS) this.#counts[name] += counts[name];
    const ofFilter = filterWarnings(this.#dataset.name, this.#counts, this.#state.plan);
    for (const warning of [...warnings, ...ofFilter]) {
      // Each names one row as an example, and the counts tell of the rest.
      if (this.#warned.has(warning.code)) continue;
      this.#warned.set(warning.code, warning.message);
      this.#state.warn(warning);
    }
  }

  get #alignAll(): boolean {
    return this.#knownMismatch || this.#counts.mismatched > 0;
  }

  async #offer(member: Member, rows: Row[], origin: Origin): Promise<void> {
    const copies = origin === "copies";
    const outcome = await member.call(
      "add_rows",
      { rows, alignAll: this.#alignAll, copies },
      this.#state,
    );
    this.#holdings.set(member, outcome);
    if (origin !== "file") return;
    this.#count(outcome);
    if (
      outcome.counts.kept > 0 && rows.length > 0 && this.#spares.length < TOKENIZE_CALLS_AT_ONCE
    ) {
      this.#spares.push(rows);
    }
  }

  async #offerNothing(members: readonly Member[]): Promise<void> {
    await withEach(members, (member) => this.#offer(member, [], "file"), TOKENIZE_CALLS_AT_ONCE);
  }

  async #dealRound(members: Member[], lack: (member: Member) => number): Promise<void> {
    const { kept, filtered, dropped } = this.#counts;
    const rowsPerKept = Math.round((kept + filtered + dropped + 1) / (kept + 1));
    const wishes = members.map((member) => {
      const growth = Math.max(FEWEST_ROWS_A_CALL, this.#holdings.get(member)!.held);
      return Math.min(MOST_ROWS_A_CALL, Math.min(lack(member), growth) * rowsPerKept);
    });
    const wished = sum(wishes);
    const rows = await this.take(wished, members.length);
    const parts = apportion(rows.length, wishes);
    const hands = new Map(members.map((member, at) => [member, rows.splice(0, parts[at])]));
    await withEach(members, (member) => this.#offer(member, hands.get(member)!, "file"));
  }

  /** Rows that an earlier stage left unused on one agent go to another, before any is repeated. */
  async #moveSurplus(
    needs: ReadonlyMap<Member, number>,
    lack: (member: Member) => number,
    signal: AbortSignal,
    gives: (member: Member) => boolean,
  ): Promise<void> {
    const takers = [...needs.keys()].filter((member) => lack(member) > 0);
    for (const [giver, need] of needs) {
      let surplus = gives(giver) ? (this.#holdings.get(giver)?.unused ?? 0) - need : 0;
      while (surplus > 0 && takers.length > 0) {
        signal.throwIfAborted();
        const taker = takers.shift()!;
        const wish = Math.min(surplus, lack(taker), MOST_ROWS_A_CALL);
        if (wish === 0) continue;
        const rows = await unlessGone(giver.call("return_rows", wish, this.#state)) ?? [];
        surplus = rows.length === 0 ? 0 : surplus - rows.length;
        await unlessGone(this.#offer(taker, rows, "moved"));
        await this.#offerNothing([giver]);
        if (lack(taker) > 0) takers.push(taker);
      }
    }
  }

  async #supplyEmptyHanded(members: Member[]): Promise<void> {
    const empty = members.filter((member) => this.#holdings.get(member)?.held === 0);
    if (empty.length === 0) return;
    if (this.#spares.length === 0) throw this.#nothingToSend();
    let next = 0;
    const spare = (): Row[] => this.#spares[next++ % this.#spares.length]!;
    await withEach(
      empty,
      (member) => this.#offer(member, spare(), "copies"),
      TOKENIZE_CALLS_AT_ONCE,
    );
  }

  #nothingToSend(): Error {
    const refusal = this.#warned.get("row_unusable");
    return nothingToSend(this.#dataset.name, this.#counts, this.#state.plan, refusal);
  }
}
