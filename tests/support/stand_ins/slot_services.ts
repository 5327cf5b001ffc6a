import { join } from "node:path";
import pLimit from "p-limit";
import { startAgent } from "../../../agent/host/serve.ts";
import { LocalBus } from "../../../shared/bus/local_bus.ts";
import { pause } from "../../../shared/clock.ts";
import { entryOf } from "../../../shared/collections.ts";
import { VERSION } from "../../../shared/version.ts";
import { promptOf, Services, TOKENIZER_FILES } from "../plan_keys/services.ts";

// For a script on virtual time. A server has as many slots as the last two digits of its port, and
// holds one for 10 ms a word.

export interface Sent {
  at: number;
  prompt: string;
  outputTokens: number;
}

const MS_A_WORD = 10;

/** Also writes the servers' tokenizer to FOLDER/tokenizer. */
export function standInForServers(
  folder: string,
  isLoad: () => boolean,
  onLoad: (sent: Sent) => void,
) {
  Deno.mkdirSync(join(folder, "tokenizer"));
  for (const [name, text] of Object.entries(TOKENIZER_FILES)) {
    Deno.writeTextFileSync(join(folder, "tokenizer", name), text);
  }
  const services = new Services();
  const slots = new Map<string, ReturnType<typeof pLimit>>();
  Object.assign(Deno, { connect: undefined, createHttpClient: () => ({ close() {} }) });
  globalThis.fetch = async (input, init) => {
    const url = new URL(input instanceof Request ? input.url : input);
    const text = await new Response(init?.body).text();
    if (!url.pathname.endsWith("/completions")) return services.answer(url, text);
    const body = JSON.parse(text);
    if (isLoad()) {
      const prompt = promptOf(body);
      onLoad({ at: performance.now(), prompt, outputTokens: body.max_tokens });
      const inSlot = entryOf(slots, url.port, () => pLimit(Number(url.port) % 100));
      await inSlot(() => pause(MS_A_WORD * prompt.split(" ").length));
    }
    return services.complete(body, false);
  };
}

export function connectOneAgent(id: string) {
  const bus = new LocalBus();
  startAgent(
    { info: { id, region: "local", weight: 1, version: VERSION }, allowTargets: [] },
    bus,
    () => {},
  );
  const source = { bus, isLocal: false, wanted: 1, place: "here", remedy: "" };
  return Promise.resolve({ ...source, [Symbol.asyncDispose]: () => Promise.resolve() });
}
