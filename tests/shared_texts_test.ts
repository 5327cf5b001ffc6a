import assert from "node:assert/strict";
import { TextStore } from "../agent/membership/text_store.ts";
import type { Member } from "../coordinator/fleet/member.ts";
import { SharedTexts } from "../coordinator/run/prepare/shared_texts.ts";
import type { Params } from "../shared/protocol/calls.ts";
import { defaultTokenizerFiles } from "../simulator/tokenizer_folder.ts";

Deno.test("what workloads have in common is sent once and loaded once, and kept for the next run", async () => {
  const store = new TextStore();
  const tokenizer = { files: await defaultTokenizerFiles(), source: "gpt2", revision: null };
  const [loaded, corpora] = [new Set(), [] as string[]];
  let sent = 0;
  async function call(method: string, params: unknown, { body }: { body: Uint8Array }) {
    if (method === "expect_texts") return store.expect(params as string[]);
    if (method === "put_text") return await store.put(body, true).then(() => sent++);
    const hashes = params as Params<"load">;
    loaded.add((await store.tokenizer(hashes.tokenizer!)).tokenizer);
    corpora.push(store.get(hashes.corpus!));
  }
  for (let run = 0; run < 2; run++) {
    const texts = new SharedTexts({ compress: true });
    const wanted = Object.entries({ a: "one text", b: "another", c: "one text" });
    for (const [name, corpus] of wanted) {
      await texts.offer(name, { tokenizer, corpus, trace: null, media: [] });
    }
    for (const [name] of wanted) await texts.share(name, [{ call } as unknown as Member]);
    assert.deepEqual(corpora.splice(0), ["one text", "another", "one text"]);
    // A tokenizer is two files.
    assert.deepEqual([sent, loaded.size], [4, 1]);
  }
});
