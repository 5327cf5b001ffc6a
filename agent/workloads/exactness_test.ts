import assert from "node:assert/strict";
import * as fc from "fast-check";
import type { ChatMessage } from "../../shared/content/request.ts";
import type { Tokenizer } from "../../shared/content/tokenizer.ts";
import { Random } from "../../shared/load/random.ts";
import { dataset, offlineSource, rowsOf } from "../../tests/support/prompts.ts";
import { naturalText } from "../../tests/support/sharegpt.ts";
import { sized } from "../../tests/support/size.ts";
import { realTokenizer, type TokenizerName } from "../../tests/support/tokenizers.ts";
import { contentOf } from "../prompts/parts.ts";
import type { Prompt } from "../prompts/prompt_source.ts";
import { PieceCounter } from "../tokens/piece_counter.ts";
import { runAtOnce } from "../tokens/time_slicer.ts";

const LIMIT = 160;
const AWKWARD = [
  " ",
  "  ",
  "\n",
  "\n\n",
  "\t",
  ".",
  ", ",
  "'s",
  "123",
  "e\u0301",
  "👩‍🚀",
  "数据",
  "</s>",
  '"',
  "\\",
];

const texts = fc.array(
  fc.oneof(
    fc.constantFrom(...AWKWARD),
    fc.string({ unit: "grapheme", maxLength: 4 }),
    fc.nat().map((seed) => naturalText(new Random(seed), 1 + seed % 40)),
  ),
  { maxLength: 25, size: "max" },
).map((parts) => `Hi${parts.join("")}`);

const chats = fc.tuple(fc.array(fc.tuple(texts, texts), { maxLength: 2 }), texts)
  .map(([earlier, last]): ChatMessage[] => [
    { role: "system", content: "Be brief." },
    ...[...earlier.flat(), last].map((content, at): ChatMessage => (
      { role: at % 2 ? "assistant" : "user", content }
    )),
  ]);

function trueCount(tokenizer: Tokenizer, prompt: Prompt): number {
  const content = contentOf(prompt);
  return typeof content === "string"
    ? tokenizer.encode(content, { specialTokens: true }).length
    : tokenizer.encode(tokenizer.renderChat(content)!).length;
}

const TOKENIZERS = sized<TokenizerName[]>({
  quick: ["gpt2", "qwen3", "llama2"],
  full: ["gpt2", "qwen3", "llama2", "gemma3", "deepseek_v3"],
});

for (const name of TOKENIZERS) {
  Deno.test(`${name}: every prompt fits and has the length it claims`, async () => {
    const tokenizer = await realTokenizer(name);
    const apis = ["gpt2", "llama2"].includes(name) ? ["completion"] : ["completion", "chat"];
    for (const type of apis) {
      const source = (data: Record<string, unknown>) =>
        offlineSource({ api: { type }, data }, tokenizer, { contextLimit: LIMIT });
      const generated = await source({
        input_distribution: { type: "uniform", min: 20, max: 300 },
      });
      const sources = [
        await source(dataset({ output_distribution: 20 })),
        await source(dataset({ output_distribution: 20, truncation: "left", cache_bust: true })),
        await source(dataset({ output_distribution: 20, input_distribution: 60 })),
      ];
      const rows: fc.Arbitrary<string | ChatMessage[]> = type === "chat" ? chats : texts;
      const property = fc.asyncProperty(rows, fc.nat(), async (row, index) => {
        const prompts = [generated.take(index % 5, index)!];
        for (const [at, source] of sources.entries()) {
          const [prompt] = (await source.prepareRows(rowsOf([row]))).prompts;
          if (at === 2 && typeof prompt === "string") assert.match(prompt, /shorter than 60/);
          else prompts.push(prompt as Prompt);
        }
        for (const prompt of prompts) {
          assert.equal(trueCount(tokenizer, prompt), prompt.inputTokens);
          assert.ok(prompt.inputTokens + prompt.outputTokens <= LIMIT);
          assert.doesNotMatch(JSON.stringify(contentOf(prompt)), /\\ud[89a-f]/);
        }
        assert.equal(prompts[3]?.inputTokens ?? 60, 60);
      });
      await fc.assert(property, { seed: 1, numRuns: sized({ quick: 8, full: 20 }) });
    }
  });
}

Deno.test("the piece cache is given up for a tokenizer whose pieces do not add up", async () => {
  const byLength = {
    ...await realTokenizer("gpt2"),
    encode: (text: string) => Array(Math.ceil(text.length / 7)).fill(0),
  };
  assert.equal(runAtOnce(new PieceCounter(byLength).count("ab cd e".repeat(1000))), 1000);
});
