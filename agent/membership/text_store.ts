import { loadTokenizer, type Tokenizer } from "../../shared/content/tokenizer.ts";
import type { TokenizerFiles } from "../../shared/content/tokenizer_files.ts";
import type { Fingerprint } from "../../shared/protocol/preparation.ts";
import { sha256 } from "../../shared/sha256.ts";
import { fingerprintOf } from "../tokens/fingerprint.ts";

interface Loaded {
  readonly hashes: TokenizerFiles;
  readonly tokenizer: Tokenizer;
  readonly fingerprint: Fingerprint;
}

/** The tokenizer files, corpus, trace and media of the latest run, by content, kept for the next run. */
export class TextStore {
  readonly #texts = new Map<string, string | ArrayBuffer>();
  #loaded: Loaded[] = [];

  /** Forgets every other text, and returns the hashes that are missing. */
  expect(hashes: readonly string[]): string[] {
    const wanted = new Set(hashes);
    for (const hash of this.#texts.keys()) {
      if (!wanted.has(hash)) this.#texts.delete(hash);
    }
    // Before any other is loaded: each can take hundreds of megabytes.
    this.#loaded = this.#loaded.filter(({ hashes: { tokenizer, config } }) =>
      wanted.has(tokenizer) && wanted.has(config)
    );
    return hashes.filter((hash) => !this.#texts.has(hash));
  }

  async put(body: Uint8Array, gzip: boolean): Promise<void> {
    const bytes = gzip ? await gunzip(new Uint8Array(body)) : new Uint8Array(body);
    this.#texts.set(await sha256(bytes), bytes.buffer);
  }

  get(hash: string): string {
    const held = this.#held(hash);
    if (typeof held === "string") return held;
    const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(held);
    this.#texts.set(hash, text);
    return text;
  }

  /** For a trace's columns, which are no text. */
  buffer(hash: string): ArrayBuffer {
    const held = this.#held(hash);
    return typeof held === "string" ? new TextEncoder().encode(held).buffer : held;
  }

  #held(hash: string): string | ArrayBuffer {
    const held = this.#texts.get(hash);
    if (held === undefined) throw new Error(`the text with SHA-256 ${hash} did not arrive intact`);
    return held;
  }

  /** Workloads that name the same files get the same one. */
  async tokenizer(hashes: TokenizerFiles): Promise<Loaded> {
    const held = this.#loaded.find(({ hashes: { tokenizer, config } }) =>
      tokenizer === hashes.tokenizer && config === hashes.config
    );
    if (held) return held;
    const files = { tokenizer: this.get(hashes.tokenizer), config: this.get(hashes.config) };
    const tokenizer = await loadTokenizer(files);
    const loaded = { hashes, tokenizer, fingerprint: await fingerprintOf(files, tokenizer) };
    this.#loaded.push(loaded);
    return loaded;
  }
}

function gunzip(bytes: Uint8Array<ArrayBuffer>): Promise<Uint8Array<ArrayBuffer>> {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer().then((buffer) => new Uint8Array(buffer));
}
