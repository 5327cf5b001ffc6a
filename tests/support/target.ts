import type { Call, PromptBody, Reply, TargetOptions } from "../../agent/api/target.ts";
import { HttpTarget } from "../../agent/client/http_target.ts";
import type { Endpoint } from "../../agent/http/endpoint.ts";
import { hostInUrl } from "../../shared/address.ts";
import type { Dialect, ServerInfo } from "../../shared/protocol/server_info.ts";
import { smallPlan } from "./plans.ts";

export type PlanSections = Partial<Record<"server" | "api" | "load" | "tokenizer", object>>;

/** Each way of sending, with the keys of `load` that choose it. One suite runs against them all. */
export const CARRIERS = [
  ["kernel", { transport: "socket" }],
  ["node", { transport: "socket", timestamps: "user" }],
  ["fetch", { transport: "fetch" }],
] as const;
export const DIALERS = CARRIERS.slice(0, 2);

export function endpointFor(baseUrl: string, sections: PlanSections = {}): Endpoint {
  return { plan: smallPlan(baseUrl, sections), baseUrl, clientCertificate: null };
}

export function serverOf(dialect: Dialect, rest: Partial<ServerInfo> = {}): ServerInfo {
  const unknown = { contextLimit: null, promptLimit: null, countsText: false, countsChat: false };
  return { dialect, model: "mock-model", ...unknown, warnings: [], ...rest };
}

export function promptOf(
  value: unknown,
  outputTokens = 4,
  session: string | null = null,
): PromptBody {
  const field = typeof value === "string" ? "prompt" : "messages";
  const bytes = new TextEncoder().encode(`"${field}":${JSON.stringify(value)}`);
  const write = (buffer: Uint8Array, offset: number): number => {
    buffer.set(bytes, offset);
    return offset + bytes.length;
  };
  return { outputTokens, maxBytes: bytes.length, session, write };
}

interface TestTarget extends Disposable {
  target: HttpTarget;
  /** The arguments of each `onConnect`. */
  connects: [number, number | null][];
  ask(prompt?: PromptBody, adapter?: Call["adapter"]): Promise<Reply>;
}

/** A target whose replies come as promises, copied so that all but `arrivals` stay valid. */
export function testTarget(
  endpoint: Endpoint,
  server: ServerInfo = serverOf("vllm"),
  options: Partial<TargetOptions> = {},
): TestTarget {
  const connects: TestTarget["connects"] = [];
  const onConnect = (...times: [number, number | null]) => void connects.push(times);
  const target = new HttpTarget(endpoint, server, {
    keepText: false,
    capture: false,
    timestamps: endpoint.plan.load.timestamps === "user" ? "user" : "kernel",
    onConnect,
    ...options,
  });
  const ask: TestTarget["ask"] = (prompt = promptOf("Hello world"), adapter = null) =>
    new Promise((resolve) => {
      const onReply = (reply: Reply) =>
        resolve({ ...reply, capture: structuredClone(reply.capture) });
      target.send({ prompt, adapter, onReply });
    });
  return { target, connects, ask, [Symbol.dispose]: () => target.close() };
}

interface ScriptedServer extends Disposable {
  url: string;
  /** Each request as it arrived. */
  requests: string[];
}

/** The whole request's, once its head has come. */
function sizeOf(request: string): number | undefined {
  const headEnd = request.indexOf("\r\n\r\n");
  if (headEnd < 0) return undefined;
  return headEnd + 4 + Number(/content-length: (\d+)/i.exec(request)?.[1] ?? 0);
}

/** Answers each request with raw text, then keeps or closes the connection. `turn` counts from 0 on each. */
export function startScriptedServer(
  script: (turn: number) => { send: string; close?: boolean },
  hostname = "127.0.0.1",
): ScriptedServer {
  const listener = Deno.listen({ hostname, port: 0 });
  const requests: string[] = [];
  const open = new Set<Deno.Conn>();
  async function serve(connection: Deno.Conn): Promise<void> {
    const writer = connection.writable.getWriter();
    let request = "";
    let size: number | undefined;
    let turn = 0;
    for await (const bytes of connection.readable) {
      request += new TextDecoder("latin1").decode(bytes);
      size ??= sizeOf(request);
      if (size === undefined || request.length < size) continue;
      requests.push(request);
      [request, size] = ["", undefined];
      const { send, close } = script(turn++);
      await writer.write(new TextEncoder().encode(send));
      if (close) return;
    }
  }
  const drop = (connection: Deno.Conn) => {
    try {
      connection.close();
    } catch { /* Its stream has closed it. */ }
  };
  (async () => {
    for await (const connection of listener) {
      open.add(connection);
      // A client that hangs up is part of the script.
      serve(connection).catch(() => {}).finally(() => drop(connection));
    }
  })();
  const host = hostInUrl(hostname);
  return {
    url: `http://${host}:${listener.addr.port}`,
    requests,
    [Symbol.dispose]() {
      listener.close();
      open.forEach(drop);
    },
  };
}
