import { join } from "node:path";
import { freePort } from "../process.ts";
import { certificates } from "./certificates.ts";
import { eventually, startService } from "./service.ts";

interface NginxOptions {
  /** With TLS, give a client `certificates().caFile` as `DENO_CERT`. "h2" offers HTTP/1.1 too. */
  protocol?: "http" | "https" | "h2";
  /** Directives for the `server` block, such as "keepalive_requests 5;". */
  lines?: string[];
  /** How it chooses among several upstreams, such as "hash $http_x_session;". In turn by default. */
  balancing?: string;
}

interface Logged {
  method: string;
  path: string;
  status: number;
  /** Such as "HTTP/2.0". */
  protocol: string;
  /** nginx's serial number of the client's connection. */
  connection: number;
  /** The reply's Content-Encoding, or "". */
  encoding: string;
  /** The address that it passed the request to. */
  upstream: string;
  /** nginx's own id of the request, and the client's X-Request-Id or "". */
  id: string;
  clientId: string;
}

export interface Nginx extends AsyncDisposable {
  url: string;
  /** The requests it has answered, once at least `count` of them are POSTs. */
  requests(count?: number): Promise<Logged[]>;
  close(): Promise<void>;
}

/** Passes each event on as it comes. */
export const STREAMING = ["proxy_buffering off;"];
/** Holds a reply until 64 KB of it have come, or its end. Chunks of HTTP/1.1 would not be held. */
export const BUFFERING = [
  "proxy_http_version 1.0; proxy_buffering on; proxy_ignore_headers X-Accel-Buffering;",
  "proxy_buffer_size 64k; proxy_buffers 8 64k;",
];
/** Compresses for a client that accepts it. Unless STREAMING is given too, that holds events. */
export const GZIP = ["gzip on; gzip_types text/event-stream application/json; gzip_min_length 0;"];

const LISTEN = { http: "", https: "ssl", h2: "ssl http2" };
const LOG_FORMAT = '{"method":"$request_method","path":"$uri","status":$status,' +
  '"protocol":"$server_protocol","connection":$connection,' +
  '"upstream":"$upstream_addr","id":"$request_id","clientId":"$http_x_request_id",' +
  '"encoding":"$sent_http_content_encoding"}';

export async function tlsLines(): Promise<string> {
  const { certFile, keyFile } = (await certificates()).server;
  return `ssl_protocols TLSv1.3; ssl_certificate ${certFile}; ssl_certificate_key ${keyFile};`;
}

/** Starts nginx with this content of its `http` block, which must listen on `port`. */
export async function runNginx(port: number, http: string) {
  const temporaryPaths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    .map((use) => `${use}_temp_path ${use};`).join(" ");
  const configuration = `
    daemon off; master_process off; pid nginx.pid; events {}
    http { ${temporaryPaths} ${http} }`;
  let folder = "";
  const close = await startService({
    program: "nginx",
    install: "apt-get install nginx-light",
    async prepare(given) {
      folder = given;
      await Deno.writeTextFile(join(folder, "nginx.conf"), configuration);
      return ["-p", folder, "-c", "nginx.conf", "-e", "stderr"];
    },
    async ready() {
      using _connection = await Deno.connect({ hostname: "127.0.0.1", port });
      return true;
    },
  });
  return { folder, close };
}

/** A real nginx as a reverse proxy in front of an http URL, or of several that it takes in turn. */
export async function startNginx(
  upstream: string | string[],
  options: NginxOptions = {},
): Promise<Nginx> {
  const { protocol = "http", lines = [], balancing = "" } = options;
  const port = freePort();
  const hosts = [upstream].flat().map((url) => new URL(url).host);
  const http = `
    log_format json escape=json '${LOG_FORMAT}'; access_log access.log json;
    proxy_http_version 1.1;
    upstream replicas { ${balancing} ${hosts.map((host) => `server ${host};`).join(" ")} }
    server {
      listen 127.0.0.1:${port} ${LISTEN[protocol]}; ${protocol === "http" ? "" : await tlsLines()}
      ${lines.join("\n")}
      location / { proxy_pass http://${hosts.length > 1 ? "replicas" : hosts[0]}; }
    }`;
  const { folder, close } = await runNginx(port, http);
  const logFile = join(folder, "access.log");
  // nginx logs a request after it has sent the reply.
  async function requests(count = 0): Promise<Logged[]> {
    let logged: Logged[] = [];
    await eventually(`${count} POSTs in nginx's log`, async () => {
      const entries = (await Deno.readTextFile(logFile)).split("\n").slice(0, -1);
      logged = entries.map((entry) => JSON.parse(entry));
      return logged.filter(({ method }) => method === "POST").length >= count;
    });
    return logged;
  }
  const url = `${protocol === "http" ? "http" : "https"}://127.0.0.1:${port}`;
  return { url, requests, close, [Symbol.asyncDispose]: close };
}
