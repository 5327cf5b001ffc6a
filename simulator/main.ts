import { appendFileSync, openSync } from "node:fs";
import { resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { EXIT, InputError, messageOf } from "../shared/errors.ts";
import { DIALECTS } from "../shared/plan/server_section.ts";
import { commandFor } from "../shared/process/command_line.ts";
import { exitCodeOf } from "../shared/process/exit.ts";
import type { StopSignal } from "../shared/process/signals.ts";
import { REDACTED } from "../shared/text.ts";
import type { RequestRecord } from "./core/log.ts";
import { parseSettings } from "./core/settings.ts";
import { type SimulatorOptions, startSimulator } from "./server.ts";
import { readTokenizerFolder } from "./tokenizer_folder.ts";

const EXAMPLES = `
Examples:
  ${commandFor("simulator")} --port 8000 --ttft-ms 100 --token-gap-ms 20 --capacity 8
  ${commandFor("simulator")} --dialect llamacpp --max-model-len 4096 --log requests.jsonl
  ${commandFor("simulator")} --fault '{"kind": "status", "status": 429, "every": 10}'`;

type Flags = Omit<SimulatorOptions, "tokenizer" | "log"> & { tokenizer?: string; log?: string };

function toNumber(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("It must be a number.");
  return Number(text);
}

function toFault(text: string): unknown {
  try {
    return /^\w+$/.test(text) ? { kind: text } : JSON.parse(text);
  } catch {
    throw new InvalidArgumentError("It must be a fault's name or a JSON object.");
  }
}

function parseFlags(): Flags {
  const defaults = parseSettings({});
  return new Command(commandFor("simulator"))
    .description("An OpenAI-compatible server with known timing and a real tokenizer.")
    .option("--host <address>", "address to listen on", "127.0.0.1")
    .option("--port <number>", "port to listen on; 0 picks a free one", toNumber, 8000)
    .addOption(
      new Option("--dialect <name>", "server to imitate").choices(DIALECTS).default(
        defaults.dialect,
      ),
    )
    .option("--model <name>", "served model name", defaults.model)
    .option("--adapters <names...>", "LoRA adapter names")
    .option("--api-key <key>", "require this bearer token")
    .option("--tokenizer <folder>", "folder with tokenizer.json and its config (default: GPT-2)")
    .option("--bos", "add a BOS token even if the tokenizer adds none")
    .option("--fast-tokenize", "cache each word's tokens, for high request rates")
    .option("--ttft-ms <ms>", "time to the first token", toNumber, defaults.ttftMs)
    .option("--token-gap-ms <ms>", "time between tokens", toNumber, defaults.tokenGapMs)
    .option("--tokens-per-chunk <count>", "tokens in each chunk after the first", toNumber)
    .option("--max-model-len <tokens>", "context limit", toNumber, defaults.maxModelLen)
    .option("--capacity <requests>", "requests generating at once; the rest queue", toNumber)
    .option("--eos-after-tokens <count>", "stop here unless ignore_eos is honoured", toNumber)
    .option("--reasoning-tokens <count>", "start each chat reply with reasoning", toNumber)
    .option("--prefix-cache", "cache prefixes and report cached_tokens")
    .option("--no-pooling", "refuse embeddings and rerank")
    .option("--dimensions <count>", "numbers in a vector", toNumber, defaults.dimensions)
    .option("--no-usage", "never report usage")
    .option("--old-metric-names", "use vLLM's earlier metric names")
    .option("--close-after-stream", "advertise keep-alive but close after each stream")
    .option(
      "--fault <fault>",
      "status, redirect, error_event, reset, stall, endless, or JSON",
      toFault,
    )
    .option("--tokenize-fault <fault>", "missing, unauthorized, unavailable or hang")
    .option("--tokenize-delay-ms <ms>", "delay of each tokenizing call", toNumber)
    .option("--log <file>", "append each finished request as a line of JSON")
    .addHelpText("after", EXAMPLES)
    .exitOverride()
    .parse(Deno.args, { from: "user" })
    .opts<Flags>();
}

function fromUserFolder(path: string): string {
  return resolve(Deno.env.get("INIT_CWD") ?? ".", path);
}

/** Each line is written at once, so the file is whole however the process ends. */
function openLog(path: string): (record: RequestRecord) => void {
  try {
    const file = openSync(fromUserFolder(path), "a");
    return (record) => {
      const hidden = Object.keys(record.headers).filter((name) =>
        /auth|key|token|cookie/.test(name)
      )
        .map((name) => [name, REDACTED]);
      const headers = { ...record.headers, ...Object.fromEntries(hidden) };
      appendFileSync(file, `${JSON.stringify({ ...record, headers })}\n`);
    };
  } catch (error) {
    throw new InputError(`--log: cannot write ${path}: ${messageOf(error)}`);
  }
}

async function main(): Promise<number> {
  const { tokenizer, log, ...flags } = parseFlags();
  if (!Number.isInteger(flags.port) || flags.port! > 65_535) {
    throw new InputError("--port must be a whole number from 0 to 65535.");
  }
  const simulator = await startSimulator({
    ...flags,
    log: false,
    tokenizer: tokenizer ? await readTokenizerFolder(fromUserFolder(tokenizer)) : undefined,
    onFinish: log ? openLog(log) : undefined,
  });
  const signals: StopSignal[] = Deno.build.os === "windows" ? ["SIGINT"] : ["SIGINT", "SIGTERM"];
  for (const signal of signals) {
    // Closing first puts the requests still open into the log.
    Deno.addSignalListener(signal, () => simulator.close().then(() => Deno.exit(EXIT.ok)));
  }
  console.log(`Simulating ${flags.dialect} with model ${simulator.model} at ${simulator.url}`);
  return EXIT.ok;
}

Deno.exitCode = await exitCodeOf(main);
