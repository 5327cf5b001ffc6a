import { Buffer } from "node:buffer";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { Hono } from "hono";
import { hostInUrl } from "../../shared/address.ts";
import { messageOf, RunError } from "../../shared/errors.ts";
import { epochMs, type SimulatorLog } from "./log.ts";

const MAX_BODY_BYTES = 160 * 2 ** 20;
/** As vLLM, SGLang and llama.cpp. */
const IDLE_CONNECTION_MS = 5000;
const BACKLOG = 4096;

/** PEM texts. With `clientCa`, a client must show a certificate which that authority signed. */
interface TlsOptions {
  cert: string;
  key: string;
  clientCa?: string;
}

export interface ListenOptions {
  host?: string;
  port?: number;
  tls?: TlsOptions;
}

/** What a route gets as `context.env`. */
export interface Exchange {
  arrivedAt: number;
  headers: Record<string, string>;
  /** Empty unless the request held a JSON object. */
  body: Record<string, unknown>;
  bodyBytes: number;
  socket: Socket;
  /** Streams are written here directly: timing, resets and silent closes need the socket. */
  outgoing: ServerResponse;
}

export type App = Hono<{ Bindings: Exchange }>;

/** Returned by a route that answers through `outgoing`, or not at all. */
export const TAKEN_OVER: Response = new Response(null);

export const STREAM_HEADERS = { "content-type": "text/event-stream", "cache-control": "no-cache" };

function parseBody(text: string): Record<string, unknown> {
  try {
    const value = JSON.parse(text);
    return value instanceof Object && !Array.isArray(value) ? value : {};
  } catch {
    return {};
  }
}

async function answer(app: App, incoming: IncomingMessage, exchange: Exchange): Promise<void> {
  const request = new Request(`http://simulator${incoming.url}`, { method: incoming.method });
  const response = await app.fetch(request, exchange);
  if (response === TAKEN_OVER) return;
  const body = Buffer.from(await response.arrayBuffer());
  const headers = { ...Object.fromEntries(response.headers), "content-length": body.length };
  exchange.outgoing.writeHead(response.status, headers).end(body);
}

function receive(app: App, incoming: IncomingMessage, outgoing: ServerResponse): void {
  const arrivedAt = epochMs();
  const parts: Buffer[] = [];
  let bodyBytes = 0;
  incoming.on("data", (part: Buffer) => {
    bodyBytes += part.length;
    if (bodyBytes <= MAX_BODY_BYTES) parts.push(part);
  });
  incoming.on("end", () => {
    if (bodyBytes > MAX_BODY_BYTES) return void outgoing.writeHead(413).end();
    answer(app, incoming, {
      arrivedAt,
      headers: incoming.headers as Record<string, string>,
      body: bodyBytes === 0 ? {} : parseBody(Buffer.concat(parts).toString()),
      bodyBytes,
      socket: incoming.socket,
      outgoing,
    }).catch(() => outgoing.destroy());
  });
}

function createServer(tls: TlsOptions | undefined): http.Server {
  if (!tls) return http.createServer();
  const { cert, key, clientCa: ca } = tls;
  return https.createServer({ cert, key, ca, requestCert: !!ca, rejectUnauthorized: !!ca });
}

export async function listen(
  app: App,
  { host = "127.0.0.1", port = 0, tls }: ListenOptions,
  log: SimulatorLog,
): Promise<{ url: string; port: number; close(): Promise<void> }> {
  const server = createServer(tls);
  const sockets = new Set<Socket>();
  server.keepAliveTimeout = IDLE_CONNECTION_MS;
  server.on("request", (incoming, outgoing) => receive(app, incoming, outgoing));
  server.on("connection", (socket: Socket) => {
    log.connections++;
    log.openConnections = sockets.add(socket).size;
    socket.once("close", () => {
      sockets.delete(socket);
      log.openConnections = sockets.size;
    });
  });
  await new Promise<void>((resolve, reject) => {
    server.on("error", (error) => {
      reject(new RunError(`The simulator cannot listen on ${host}:${port}: ${messageOf(error)}`));
    });
    server.listen({ host, port, backlog: BACKLOG }, resolve);
  });
  const bound = (server.address() as AddressInfo).port;
  return {
    url: `${tls ? "https" : "http"}://${hostInUrl(host)}:${bound}`,
    port: bound,
    async close(): Promise<void> {
      const closing = [...sockets].map((socket) =>
        new Promise((resolve) => socket.once("close", resolve).destroy())
      );
      await Promise.all([...closing, new Promise((resolve) => server.close(resolve))]);
    },
  };
}
