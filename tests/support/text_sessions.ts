// Reads sessions of text from files, and plays them call by call without the load's engine.
import { createPromptSource } from "../../agent/workloads/create_source.ts";
import { calibrate } from "../../agent/workloads/calibrate.ts";
import { fieldsOf } from "../../agent/prompts/parts.ts";
import type { TurnReply } from "../../agent/prompts/prompt_source.ts";
import type { SessionKey } from "../../agent/prompts/session_prompts.ts";
import { openSessionCorpus } from "../../coordinator/run/prepare/session_sources.ts";
import type { ChatMessage } from "../../shared/content/request.ts";
import { planSchema } from "../../shared/plan/schema.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import { type Session, sessionSchema } from "../../shared/sessions/session.ts";
import { SESSION_LOAD } from "./block_traces.ts";
import { testFolder } from "./folder.ts";
import { offlineContext } from "./prompts.ts";
import { realTokenizer } from "./tokenizers.ts";
import { jsonLines } from "./traces.ts";

export const FIRST: SessionKey = { stage: 0, index: 0, ordinal: 0, pass: 0, name: "session" };

type Parts = Partial<Record<"data" | "api" | "server", Record<string, unknown>>>;

/** `files` holds the rows or the text of each, and `partsFor` gets the path of the only one, or their folder. */
export async function readSessions(
  files: Record<string, unknown[] | string>,
  partsFor: (path: string) => Parts,
  env: Record<string, string> = {},
) {
  await using folder = await testFolder();
  const paths: string[] = [];
  for (const [name, rows] of Object.entries(files)) {
    paths.push(await folder.write(name, typeof rows === "string" ? rows : jsonLines(rows)));
  }
  const given = partsFor(paths.length === 1 ? paths[0]! : folder.path);
  const parts = { api: { type: "chat" }, ...given, load: SESSION_LOAD };
  const plan = planSchema.parse({ ...parts, server: { type: "mock", ...parts.server } });
  const corpus = await openSessionCorpus(plan, {
    hub: { env: (name) => env[name] },
    onEncoding() {},
    onProgress() {},
  });
  const sessions: Session[] = [];
  for (let at = 0; at < (corpus?.count ?? 0); at++) {
    sessions.push(sessionSchema.parse(await corpus!.read(at)));
  }
  await corpus?.close();
  const warnings = corpus?.warnings.map(({ message }) => message).join("\n") ?? "";
  return { corpus, sessions, warnings, parts };
}

export function readTraces(traces: unknown[], keys: object = {}, parts: Parts = {}) {
  return readSessions({ "trace.jsonl": traces }, (path) => (
    { ...parts, data: { ...parts.data, otel_trace_replay: { trace_files: [path], ...keys } } }
  ));
}

export function readRows(rows: unknown[] | string, data: object = {}, name = "rows.jsonl") {
  return readSessions({ [name]: rows }, (path) => ({ data: { path, ...data } }));
}

/** Each call's parents and pause. */
export function graphOf({ calls }: Session): [number[], number][] {
  return calls.map(({ parents, pauseMs }) => [parents, pauseMs]);
}

interface Playing {
  key?: Partial<SessionKey>;
  limits?: Partial<ServerInfo>;
  reply?(call: number): Partial<TurnReply> | undefined;
}

/** Call N is answered "live N", unless `reply` says otherwise. */
export async function play(
  { sessions, parts }: Awaited<ReturnType<typeof readSessions>>,
  { key, limits, reply }: Playing = {},
) {
  const context = offlineContext(parts, await realTokenizer("gpt2"), limits);
  const source = await createPromptSource(context, await calibrate(context));
  const session = sessions[key?.ordinal ?? 0]!;
  const open = await source.sessions!.open(session, { ...FIRST, ...key });
  return session.calls.map((_, call) => {
    const prompt = open.prompt(call);
    const said = { text: `live ${call}`, otherText: "", chunks: 2, outputTokens: 2 };
    open.replied(call, { ...said, promptTokens: null, ...reply?.(call) });
    const body = fieldsOf(prompt);
    const messages = body.messages as ChatMessage[];
    return { prompt, body, messages, texts: messages?.map(({ content }) => content) };
  });
}
