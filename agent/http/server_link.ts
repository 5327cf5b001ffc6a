import https from "node:https";
import tls from "node:tls";
import { bareHost, hostInUrl } from "../../shared/address.ts";
import { certificatesIn, type TlsSettings } from "../../shared/tls/certificates.ts";
import { ServerClient } from "../../shared/tls/server_client.ts";
import { Addresses, type Lookup } from "./addresses.ts";
import { decompressed } from "./compression.ts";
import type { Endpoint } from "./endpoint.ts";
import { couldNotConnect } from "./failures.ts";
import { fromEnvironment, proxyVariableFor } from "./proxy.ts";

/** Longer than any network round trip. A slower reply was delayed by the server's work. */
const LONGEST_ROUND_TRIP_MS = 500;

/** Deno reads DENO_CERT by itself, but OpenSSL does not. */
const AUTHORITY_VARIABLES = ["SSL_CERT_FILE", "DENO_CERT"];

/** Those in the file that one of the agent's own variables names, if it may read that. */
function localAuthorities(variable: string): string[] {
  const path = fromEnvironment(variable);
  if (!path || Deno.permissions.querySync({ name: "read", path }).state !== "granted") return [];
  try {
    return certificatesIn(Deno.readTextFileSync(path));
  } catch {
    return [];
  }
}

/** What an agent knows of the way to one server. The probe and the load share it. */
export class ServerLink {
  readonly host: string;
  readonly port: number;
  readonly isSecure: boolean;
  readonly tls: TlsSettings;
  readonly addresses: Addresses;
  /** The soonest that any reply has begun. Unlike a connect time, it reaches through tunnels. */
  roundTripMs = LONGEST_ROUND_TRIP_MS;
  /** `fetch` takes the name to verify from the URL, and a proxy looks the name up itself. */
  readonly fetchTakesAddresses: boolean;
  readonly #client: ServerClient;

  constructor({ plan, baseUrl, clientCertificate, authorities = [] }: Endpoint, lookup?: Lookup) {
    const url = new URL(baseUrl);
    this.isSecure = url.protocol === "https:";
    this.host = bareHost(url.hostname);
    this.port = Number(url.port || (this.isSecure ? 443 : 80));
    this.tls = {
      authorities: this.isSecure
        ? [...new Set([...authorities, ...AUTHORITY_VARIABLES.flatMap(localAuthorities)])]
        : [],
      verify: plan.server.verify_tls,
      clientCertificate,
    };
    this.addresses = new Addresses(this.host, this.port, lookup);
    this.fetchTakesAddresses = !this.isSecure && proxyVariableFor(baseUrl) === null;
    this.#client = this.newClient();
  }

  noteReply(afterMs: number): void {
    if (afterMs < this.roundTripMs) this.roundTripMs = afterMs;
  }

  newClient(idleMs?: number): ServerClient {
    return new ServerClient({ deno: Deno, https, tls }, this.tls, { idleMs, proxyVariableFor });
  }

  /** For calls that are not measured. They all go to the first address that answers. */
  async fetch(url: string, init: RequestInit): Promise<Response> {
    if (this.fetchTakesAddresses) await this.addresses.refresh();
    const address = this.addresses.live[0] ?? null;
    const direct = this.urlAt(url, address);
    const headers = new Headers(init.headers);
    if (direct !== null && !headers.has("host")) headers.set("host", new URL(url).host);
    const sentAt = performance.now();
    try {
      const response = await this.#client.fetch(direct ?? url, { ...init, headers });
      this.noteReply(performance.now() - sentAt);
      return decompressed(response, init.signal ?? undefined);
    } catch (error) {
      if (direct === null || !couldNotConnect(error)) throw error;
      this.addresses.drop(address!);
      return this.fetch(url, init);
    }
  }

  /** The URL with an address in place of the name, where `fetch` can be sent to that. */
  urlAt(url: string | URL, address: string | null): URL | null {
    if (address === null || !this.fetchTakesAddresses) return null;
    const direct = new URL(url);
    direct.hostname = hostInUrl(address);
    // NO_PROXY may exempt the name and not its addresses.
    return proxyVariableFor(direct.href) === null ? direct : null;
  }

  close(): void {
    this.#client.close();
  }
}

const links = new WeakMap<Endpoint, ServerLink>();

/** The same link each time for one endpoint. `lookup` counts only the first time. */
export function linkOf(endpoint: Endpoint, lookup?: Lookup): ServerLink {
  if (!links.has(endpoint)) links.set(endpoint, new ServerLink(endpoint, lookup));
  return links.get(endpoint)!;
}
