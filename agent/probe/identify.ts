import { dig } from "../../shared/json.ts";
import type { Dialect, ServerInfo } from "../../shared/protocol/server_info.ts";
import { type Answer, positiveInteger } from "./server_calls.ts";

export type Ask = (path: string, body?: unknown) => Promise<Answer>;

/** Servers that name themselves in the `owned_by` of their models. */
const OWNERS: ReadonlyMap<unknown, Dialect> = new Map([
  ["vllm", "vllm"],
  ["sglang", "sglang"],
  ["llamacpp", "llamacpp"],
  ["tensorrt_llm", "trtllm"],
]);

/** A route and a key in its answer that only one kind of server has. */
const SIGNATURES: readonly (readonly [Dialect, string, string])[] = [
  ["tgi", "/info", "max_total_tokens"],
  ["llamacpp", "/props", "default_generation_settings"],
  ["sglang", "/get_model_info", "model_path"],
  ["ollama", "/api/ps", "models"],
];

/** The dialect that the server shows beyond doubt, given its entry in `/v1/models`. */
export async function recognise(ask: Ask, entry: unknown): Promise<Dialect | null> {
  const named = OWNERS.get(dig(entry, "owned_by"));
  if (named !== undefined) return named;
  // NVIDIA's hosted API and others name this owner too. Only Dynamo lists workers in /health.
  if (dig(entry, "owned_by") === "nvidia") {
    const { json } = await ask("/health");
    if (["instances", "endpoints"].some((key) => Array.isArray(dig(json, key)))) return "dynamo";
  }
  const found = await Promise.all(
    SIGNATURES.map(async ([dialect, path, key]): Promise<Dialect | null> =>
      dig((await ask(path)).json, key) === undefined ? null : dialect
    ),
  );
  return found.find((dialect) => dialect !== null) ?? null;
}

/** For a gateway that hides the other routes: how `/tokenize` takes a request in vLLM's shape. */
export async function recogniseByTokenize(ask: Ask, model: string): Promise<Dialect | null> {
  const tokens = dig((await ask("/tokenize", { model, prompt: "Hello" })).json, "tokens");
  if (!Array.isArray(tokens)) return null;
  // llama.cpp looks for `content`, and tokenizes nothing.
  return tokens.length === 0 ? "llamacpp" : "vllm";
}

/** Where each kind of server tells its version. */
const VERSIONS: Partial<Record<Dialect, readonly [route: string, key: string]>> = {
  vllm: ["/version", "version"],
  trtllm: ["/version", "version"],
  sglang: ["/get_server_info", "version"],
  tgi: ["/info", "version"],
  llamacpp: ["/props", "build_info"],
  ollama: ["/api/version", "version"],
};

/** Null if the server does not say, or says something that is no version. */
export async function versionOf(ask: Ask, dialect: Dialect): Promise<string | null> {
  const [route, key] = VERSIONS[dialect] ?? [];
  const version = route && dig((await ask(route)).json, key!);
  return typeof version === "string" && /^[\w.+-]{1,60}$/.test(version) ? version : null;
}

async function ownContextLimit(ask: Ask, dialect: Dialect, model: string): Promise<unknown> {
  if (dialect === "tgi") return dig((await ask("/info")).json, "max_total_tokens");
  if (dialect === "llamacpp") {
    return dig((await ask("/props")).json, "default_generation_settings", "n_ctx");
  }
  if (dialect !== "ollama") return null;
  const loaded = dig((await ask("/api/ps")).json, "models");
  const names: unknown[] = [model, `${model}:latest`];
  const entry = Array.isArray(loaded) && loaded.find((item) => names.includes(dig(item, "name")));
  return dig(entry, "context_length");
}

export async function limitsOf(
  ask: Ask,
  dialect: Dialect,
  model: string,
  entry: unknown,
): Promise<Pick<ServerInfo, "contextLimit" | "promptLimit">> {
  const candidates = [
    await ownContextLimit(ask, dialect, model),
    dig(entry, "max_model_len"),
    dig(entry, "meta", "n_ctx"),
    dig(entry, "context_window"),
  ];
  // Anthropic's list gives each model's `max_input_tokens`.
  const info = dialect === "tgi" ? (await ask("/info")).json : entry;
  return {
    contextLimit: candidates.map(positiveInteger).find((limit) => limit !== null) ?? null,
    promptLimit: positiveInteger(dig(info, "max_input_tokens") ?? dig(info, "max_input_length")),
  };
}
