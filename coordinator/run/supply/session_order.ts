import pLimit from "p-limit";
import { Random } from "../../../shared/load/random.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { DealtSession } from "../../../shared/sessions/session.ts";
import type { SessionCorpus } from "../../data/sessions/session_corpus.ts";
import type { Place } from "../../resume/journal.ts";

type SessionPlace = NonNullable<Place["sessions"]>;

const LONGEST_ID_IN_NAME = 64;

/**
 * A corpus as one endless line, which starts again when it runs out. Each stage takes the next
 * positions in it, and first any that an earlier stage took and did not play.
 */
export class SessionOrder {
  readonly #corpus: SessionCorpus;
  /** Sets this run's sessions apart from those of another seed, salt or workload. */
  readonly #tag: string;
  readonly #inTurn = pLimit(1);
  #next = 0;
  #unplayed: number[] = [];

  constructor(corpus: SessionCorpus, { load }: Plan, workload?: string) {
    this.#corpus = corpus;
    const tag = new Random(load.base_seed, load.salt ?? 0).uint32().toString(36);
    this.#tag = workload === undefined ? tag : `${tag}-${workload}`;
  }

  get place(): SessionPlace {
    return { next: this.#next, unplayed: [...this.#unplayed] };
  }

  set place({ next, unplayed }: SessionPlace) {
    [this.#next, this.#unplayed] = [next, [...unplayed]];
  }

  /** Gives the position of each index below `count`. */
  take(count: number): (index: number) => number {
    const unplayed = this.#unplayed.splice(0, count);
    const first = this.#next - unplayed.length;
    this.#next += count - unplayed.length;
    return (index) => unplayed[index] ?? first + index;
  }

  putBack(positions: Iterable<number>): void {
    this.#unplayed = [...this.#unplayed, ...positions].sort((a, b) => a - b);
  }

  async read(position: number, stage: number, index: number): Promise<DealtSession> {
    const corpus = this.#corpus;
    const pass = corpus.isEndless ? 0 : Math.floor(position / corpus.count);
    const ordinal = position - pass * corpus.count;
    const session = await this.#inTurn(() => corpus.read(ordinal));
    const name = `${session.id.slice(0, LONGEST_ID_IN_NAME)}-${this.#tag}-${stage}-${index}`;
    return { key: { index, ordinal, pass, name }, session };
  }
}
