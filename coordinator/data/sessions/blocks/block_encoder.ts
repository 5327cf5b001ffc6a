import { entryOf } from "../../../../shared/collections.ts";
import {
  type BlockRun,
  type BlocksInput,
  ID_SPACE,
} from "../../../../shared/sessions/blocks_input.ts";
import { prefixHashes, PrefixIndex } from "./prefix_index.ts";

/** A request as a trace records it. */
export interface RecordedCall {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly ids: ArrayLike<number>;
  readonly model?: string | undefined;
}

/** Turns one session's calls, in their order, into what each adds to an earlier one. */
export class BlockEncoder {
  readonly #ofCorpus: PrefixIndex;
  readonly #ofSession = new PrefixIndex();
  /** The space and number of each id; null where ids hold in the whole corpus. */
  readonly #locals: Map<number, [space: number, id: number]> | null;
  readonly #openings = new Set<number>();
  #calls = 0;

  /** `ofCorpus` has what earlier sessions sent of the text that sessions share. */
  constructor(ofCorpus: PrefixIndex, scope: "local" | "global") {
    this.#ofCorpus = ofCorpus;
    this.#locals = scope === "local" ? new Map() : null;
  }

  /**
   * Before any call: these ids stand for the opening that agents of this kind have in every
   * session. Only the first claim counts, since ids that differ in a trace must stay different.
   */
  claimOpening(kind: number, ids: readonly number[]): void {
    const locals = this.#locals;
    if (!locals || this.#openings.has(kind) || ids.some((id) => locals.has(id))) return;
    this.#openings.add(kind);
    for (const [at, id] of ids.entries()) {
      if (locals.has(id)) return;
      locals.set(id, [ID_SPACE.opening + kind, at]);
    }
  }

  encode({ inputTokens, outputTokens, ids, model }: RecordedCall): BlocksInput {
    const hashes = prefixHashes(ids);
    const { length: kept, sender } = this.#ofSession.add(hashes, this.#calls++);
    const known = this.#ofCorpus.add(this.#locals ? this.#openingHashes(ids) : hashes, 0).length;
    return {
      kind: "blocks",
      inputTokens,
      outputTokens,
      ...kept > 0 && { from: sender },
      kept,
      added: this.#runsOf(ids, kept),
      ...known > kept && { known },
      ...model !== undefined && { model },
    };
  }

  #openingHashes(ids: ArrayLike<number>): Float64Array {
    const opening: number[] = [];
    for (let at = 0; at < ids.length; at++) {
      const [space = ID_SPACE.session, id = 0] = this.#locals!.get(ids[at]!) ?? [];
      if (space === ID_SPACE.session) break;
      opening.push(space * 2 ** 32 + id);
    }
    return prefixHashes(opening, 1);
  }

  /** Local ids are numbered as they appear, so that a turn's new blocks make one run. */
  #runsOf(ids: ArrayLike<number>, start: number): BlockRun[] {
    const locals = this.#locals;
    const runs: BlockRun[] = [];
    for (let at = start; at < ids.length; at++) {
      const [space, id] = locals
        ? entryOf(locals, ids[at]!, (): [number, number] => [ID_SPACE.session, locals.size])
        : [ID_SPACE.corpus, ids[at]!];
      const last = runs.at(-1);
      if (last?.[0] === space && last[1] + last[2] === id && Number.isSafeInteger(id)) last[2]++;
      else runs.push([space, id, 1]);
    }
    return runs;
  }
}
