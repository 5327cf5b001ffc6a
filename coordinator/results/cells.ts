import { entryOf } from "../../shared/collections.ts";
import { CacheHabits } from "../../shared/metrics/cache_counts.ts";
import {
  COUNTED_AT_START,
  type Dimension,
  DIMENSIONS,
  type Group,
  NO_REPLICA,
  ReplicaNames,
  TIMED_AT_START,
} from "../../shared/metrics/groups.ts";
import { type SparseTally, Tally } from "../../shared/metrics/tally.ts";

/** The most replicas that a run tells apart by name. */
export const MAX_REPLICAS = 100;

interface Part {
  readonly group: Group;
  readonly tally: Tally;
}

interface Cell extends Part {
  /** The sums that it is part of. */
  readonly sums: Part[];
}

export interface StoredCells {
  readonly maxMessages: number;
  readonly cells: readonly Part[];
}

function keyOf(group: Group): string {
  return JSON.stringify(DIMENSIONS.map((dimension) => group[dimension]));
}

function nameIn(group: Group, dimension: Dimension): string | undefined {
  return group[dimension] ?? (dimension === "replica" ? NO_REPLICA : undefined);
}

function isIn(group: Group, selector: Group): boolean {
  return DIMENSIONS.every((dimension) =>
    selector[dimension] === undefined || selector[dimension] === nameIn(group, dimension)
  );
}

/** A request has no replica until it is answered, so what is counted at its start belongs to none. */
function withoutStarts(tally: SparseTally): SparseTally {
  const { counters, histograms, spans } = structuredClone(tally);
  delete spans.starts;
  for (const name of COUNTED_AT_START) delete counters[name];
  for (const name of TIMED_AT_START) delete histograms[name];
  return { ...tally, counters, histograms, spans };
}

function addTo(sum: Part, group: Group, tally: SparseTally): void {
  const isMixed = sum.group.replica !== undefined && group.replica === undefined;
  sum.tally.add(isMixed ? withoutStarts(tally) : tally);
}

/** One stage's measurements, kept apart by every dimension and merged on demand. */
export class Cells {
  readonly #cells = new Map<string, Cell>();
  /** A sum that was asked for once is kept up to date, so that asking again costs nothing. */
  readonly #sums = new Map<string, Part>();

  /** The stages of a run share `replicas`, so that they name the same ones, and `habits`. */
  constructor(
    private readonly maxMessages = 0,
    private readonly replicas: ReplicaNames = new ReplicaNames(MAX_REPLICAS),
    private readonly habits: Map<string, CacheHabits> = new Map(),
  ) {}

  static from({ maxMessages, cells }: StoredCells): Cells {
    const restored = new Cells(maxMessages);
    for (const { group, tally } of cells) restored.add(group, tally.toSparse());
    return restored;
  }

  stored(): StoredCells {
    const cells = [...this.#cells.values()].map(({ group, tally }) => ({ group, tally }));
    return { maxMessages: this.maxMessages, cells };
  }

  add(reported: Group, tally: SparseTally): void {
    const { replica } = reported;
    const cell = this.#cellOf({ ...reported, replica: replica && this.replicas.admit(replica) });
    cell.tally.add(tally);
    for (const sum of cell.sums) addTo(sum, cell.group, tally);
    if (tally.cacheHabits) this.#noteHabits(cell.group, tally.cacheHabits);
  }

  /**
   * How the servers reported their caches, over every stage and workload. Regions and replicas are
   * kept apart, since one address can stand for several deployments.
   */
  cacheHabitsInRun({ region, replica }: Group): CacheHabits | undefined {
    return this.habits.get(keyOf({ region, replica }));
  }

  #noteHabits({ region, replica }: Group, seen: NonNullable<SparseTally["cacheHabits"]>): void {
    for (const key of new Set([{}, { region }, { replica }, { region, replica }].map(keyOf))) {
      entryOf(this.habits, key, () => new CacheHabits()).add(seen);
    }
  }

  /** Everything in the cells that `selector` matches. Ask again after an `add`, and do not change it. */
  select(selector: Group = {}): Tally {
    const key = keyOf(selector);
    const known = this.#sums.get(key);
    if (known) return known.tally;
    const cells = this.#within(selector);
    if (cells.length === 0) return new Tally(this.maxMessages);
    // A run with one region needs no second copy of everything.
    if (cells.length === 1 && selector.replica !== NO_REPLICA) return cells[0]!.tally;
    const sum = { group: selector, tally: new Tally(this.maxMessages) };
    this.#sums.set(key, sum);
    for (const cell of cells) {
      addTo(sum, cell.group, cell.tally.toSparse());
      cell.sums.push(sum);
    }
    return sum.tally;
  }

  /** The names that were reported for `dimension`, among the cells that `selector` matches. */
  names(dimension: Dimension, selector: Group = {}): string[] {
    return [...new Set(this.#within(selector).flatMap(({ group }) => group[dimension] ?? []))];
  }

  /** The same cells, to be read as if there were only those that `group` matches. */
  of(group: Group): Cells {
    const view = new Cells(this.maxMessages, this.replicas, this.habits);
    view.select = (selector) => this.select({ ...selector, ...group });
    view.names = (dimension, selector) => this.names(dimension, { ...selector, ...group });
    return view;
  }

  #within(selector: Group): Cell[] {
    return [...this.#cells.values()].filter(({ group }) => isIn(group, selector));
  }

  #cellOf(group: Group): Cell {
    const key = keyOf(group);
    const cell = this.#cells.get(key) ?? {
      group,
      tally: new Tally(this.maxMessages),
      sums: [...this.#sums.values()].filter((sum) => isIn(group, sum.group)),
    };
    this.#cells.set(key, cell);
    return cell;
  }
}
