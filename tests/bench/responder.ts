import { join } from "node:path";
import { runProgram } from "../../coordinator/broker/programs.ts";
import { pause } from "../../shared/clock.ts";
import { freePort, TestProcess } from "../support/process.ts";
import { certificates } from "../support/programs/certificates.ts";
import { startService } from "../support/programs/service.ts";
import { INSTALL } from "./tools.ts";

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
  const folder = await Deno.makeTempDir();
  addEventListener("unload", () => Deno.removeSync(folder, { recursive: true }));
  const program = join(folder, "responder");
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
  const { server } = await certificates();
  const port = freePort();
  const temporaryPaths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    .map((use) => `${use}_temp_path ${use};`).join(" ");
  const configuration = `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; keepalive_requests 100000000; ${temporaryPaths}
      upstream behind {
        server ${new URL(behind.url).host}; keepalive 128; keepalive_requests 100000000;
      }
      server {
        listen 127.0.0.1:${port} ssl; ssl_protocols TLSv1.3;
        ssl_certificate ${server.certFile}; ssl_certificate_key ${server.keyFile};
        location / {
          proxy_pass http://behind; proxy_http_version 1.1; proxy_set_header connection "";
          proxy_buffering off; proxy_buffer_size 8k;
        }
      }
    }`;
  const close = await startService({
    program: "nginx",
    install: INSTALL.nginx,
    async prepare(folder): Promise<string[]> {
      await Deno.writeTextFile(join(folder, "nginx.conf"), configuration);
      return ["-p", folder, "-c", "nginx.conf", "-e", "stderr"];
    },
    async ready(): Promise<boolean> {
      using _connection = await Deno.connect({ hostname: "127.0.0.1", port });
      return true;
    },
  });
  return { url: `https://127.0.0.1:${port}`, [Symbol.asyncDispose]: close };
}
