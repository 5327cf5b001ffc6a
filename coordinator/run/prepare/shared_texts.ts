import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { bytesOfColumn, TRACE_COLUMNS } from "../../../shared/content/trace.ts";
import type { Params, Result } from "../../../shared/protocol/calls.ts";
import { sha256 } from "../../../shared/sha256.ts";
import { withEach } from "../../fleet/calling.ts";
import type { Member } from "../../fleet/member.ts";
import type { Inputs } from "./inputs.ts";

/** Heartbeats share the coordinator's uplink with these transfers. */
const TRANSFERS_AT_ONCE = 4;

type Texts = Pick<Inputs, "tokenizer" | "corpus" | "trace" | "media">;
type Body = () => Promise<Uint8Array>;

/**
 * The tokenizers, corpora, traces and media of a run, by content. Each is compressed once, however
 * late an agent joins, and sent to an agent once, however many workloads use it.
 */
export class SharedTexts {
  readonly #compress: boolean;
  readonly #bodies = new Map<string, Body>();
  readonly #offers = new Map<string | undefined, { load: Params<"load">; hashes: string[] }>();

  constructor({ compress }: { compress: boolean }) {
    this.#compress = compress;
  }

  /** Sets a workload's texts. Do so for all before sharing any: an agent forgets those not offered. */
  async offer(
    workload: string | undefined,
    { tokenizer, corpus, trace, media }: Texts,
  ): Promise<void> {
    const hashes: string[] = [];
    const keep = async (text: string | Uint8Array<ArrayBuffer>): Promise<string> => {
      const hash = await this.#keep(text);
      hashes.push(hash);
      return hash;
    };
    const load: Params<"load"> = {
      tokenizer: tokenizer && {
        tokenizer: await keep(tokenizer.files.tokenizer),
        config: await keep(tokenizer.files.config),
      },
      corpus: corpus === null ? null : await keep(corpus),
      trace: trace && {
        columns: Object.fromEntries(
          await Promise.all(
            TRACE_COLUMNS.map(async (column) => [column, await keep(bytesOfColumn(trace, column))]),
          ),
        ),
        blockTokens: trace.blockTokens,
      },
    };
    for (const { base64, ...asset } of media) {
      (load.media ??= []).push({ ...asset, hash: await keep(base64) });
    }
    this.#offers.set(workload, { load, hashes });
  }

  /** Sends each agent the texts that it lacks, and has it load one workload's. Calls must not overlap. */
  async share(
    workload: string | undefined,
    members: readonly Member[],
    onLoaded?: () => void,
  ): Promise<Map<Member, Result<"load">>> {
    const wanted = [...new Set(this.#offers.values().flatMap(({ hashes }) => hashes))];
    const missing = await withEach(
      members,
      (member) => member.call("expect_texts", wanted, { workload }),
    );
    await withEach([...missing.keys()], async (member) => {
      for (const hash of new Set(wanted).intersection(new Set(missing.get(member)))) {
        const body = await this.#bodies.get(hash)!();
        await member.call("put_text", { gzip: this.#compress }, { workload, body });
      }
    }, TRANSFERS_AT_ONCE);
    const { load } = this.#offers.get(workload)!;
    return withEach(members, (member) => member.call("load", load, { workload }).finally(onLoaded));
  }

  async #keep(text: string | Uint8Array<ArrayBuffer>): Promise<string> {
    const bytes = (): Uint8Array<ArrayBuffer> =>
      typeof text === "string" ? new TextEncoder().encode(text) : text;
    const hash = await sha256(bytes());
    let packed: Promise<Uint8Array> | undefined;
    const body: Body = () =>
      this.#compress ? packed ??= promisify(gzip)(bytes()) : Promise.resolve(bytes());
    if (!this.#bodies.has(hash)) this.#bodies.set(hash, body);
    return hash;
  }
}
