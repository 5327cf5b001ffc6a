// The least that any client on Deno's sockets can do: it sends ready-made requests and parses nothing.
import net from "node:net";

export interface BareLoad {
  readonly url: string;
  readonly bodies: readonly string[];
  readonly connections: number;
  readonly seconds: number;
}

const CARRIAGE_RETURN = 0x0d;
const load: BareLoad = JSON.parse(Deno.readTextFileSync(Deno.args[0]!));
const { hostname: host, port, pathname } = new URL(load.url);
const buffer = new Uint8Array(64 * 1024);
const requests = load.bodies.map((body) =>
  new TextEncoder().encode(
    `POST ${pathname} HTTP/1.1\r\nhost: ${host}\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
  )
);

/** The last chunk is "0\r\n\r\n". The head ends alike, but after a letter; an event, in "\n\n\r\n". */
function endsReply(length: number): boolean {
  return buffer[length - 5] === "0".charCodeAt(0) && buffer[length - 4] === CARRIAGE_RETURN;
}

function keepBusy(): void {
  const send = (): boolean => socket.write(requests[Math.floor(Math.random() * requests.length)]!);
  const callback = (length: number): boolean => {
    if (endsReply(length)) send();
    return true;
  };
  const options = { host, port: Number(port), noDelay: true, onread: { buffer, callback } };
  const socket = net.connect(options, send);
}

for (let opened = 0; opened < load.connections; opened++) keepBusy();
setTimeout(() => Deno.exit(0), 1000 * load.seconds);
