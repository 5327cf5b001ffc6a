import { join } from "node:path";
import { runProgram } from "../../coordinator/broker/programs.ts";
import { pause } from "../../shared/clock.ts";
import { scratchFolder } from "../support/folder.ts";
import { freePort, TestProcess } from "../support/process.ts";
import { certificates } from "../support/programs/certificates.ts";
import { runNginx, tlsLines } from "../support/programs/nginx.ts";

export interface Counts {
  requests: number;
  tokens: number;
  openStreams: number;
  /** Epoch milliseconds. */
  firstRequestAt: number;
}

/** In milliseconds. */
export type Timing = Record<"ttft" | "chunk_gap", Record<"p50" | "p99", number>>;

export interface Responder extends AsyncDisposable {
  readonly url: string;
  counts(): Promise<Counts>;
  timing(): Promise<Timing>;
  /** Waits until the counts satisfy `holds`. */
  until(holds: (counts: Counts) => boolean): Promise<Counts>;
}

const POLL_MS = 50;
const PATIENCE_MS = 60_000;

async function compile(): Promise<string> {
  const program = join(await scratchFolder(), "responder");
  const source = join(import.meta.dirname!, "responder.c");
  await runProgram("cc", ["-O3", "-o", program, source, "-l:libssl.so.3"]);
  return program;
}

let compiled: Promise<string> | undefined;

/** With a gap of 0, each reply is sent whole and at once. */
export async function startResponder(
  gapMs = 0,
  { secure = false, contextTokens = 16_384 } = {},
): Promise<Responder> {
  const tls = secure ? (await certificates()).server : null;
  const args = [String(gapMs), ...tls ? [tls.certFile, tls.keyFile] : []];
  const child = new TestProcess(await (compiled ??= compile()), args, {
    env: { CONTEXT_TOKENS: String(contextTokens) },
  });
  const [, port, tlsPort] = await child.waitFor(/port (\d+)\nport (\d+)\n/);
  const url = `http://127.0.0.1:${port}`;
  const counts = async (): Promise<Counts> => (await fetch(`${url}/counts`)).json();
  return {
    url: secure ? `https://127.0.0.1:${tlsPort}` : url,
    counts,
    timing: async () => (await fetch(`${url}/timing`)).json(),
    async until(holds): Promise<Counts> {
      for (let waited = 0; waited < PATIENCE_MS; waited += POLL_MS) {
        const latest = await counts();
        if (holds(latest)) return latest;
        await pause(POLL_MS);
      }
      throw new Error(`The load never came: ${JSON.stringify(await counts())}`);
    },
    [Symbol.asyncDispose]: () => child.close(),
  };
}

/** nginx in front of a responder, speaking TLS. */
export async function startTlsFront(behind: Responder): Promise<AsyncDisposable & { url: string }> {
  const port = freePort();
  const http = `
    access_log off; keepalive_requests 100000000;
    upstream behind {
      server ${new URL(behind.url).host}; keepalive 128; keepalive_requests 100000000;
    }
    server {
      listen 127.0.0.1:${port} ssl; ${await tlsLines()}
      location / {
        proxy_pass http://behind; proxy_http_version 1.1; proxy_set_header connection "";
        proxy_buffering off; proxy_buffer_size 8k;
      }
    }`;
  const { close } = await runNginx(port, http);
  return { url: `https://127.0.0.1:${port}`, [Symbol.asyncDispose]: close };
}
