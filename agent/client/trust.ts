import { X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import tls from "node:tls";
import { type OwnTrust, ownTrust, ownTrustMayHelp } from "../../shared/tls/certificates.ts";
import type { ServerLink } from "../http/server_link.ts";

/** Longer than any chain in use. A self-signed certificate is its own issuer, without end. */
const LONGEST_CHAIN = 8;

/** Empty for a certificate that cannot be read. */
function subjectOf(pem: string): string {
  try {
    return new X509Certificate(pem).subject;
  } catch {
    return "";
  }
}

function namesInChain(socket: tls.TLSSocket): Set<string> {
  const names = new Set<string>();
  let link = socket.getPeerCertificate(true);
  for (let depth = 0; link?.raw && depth < LONGEST_CHAIN; depth++) {
    const { subject, issuer } = new X509Certificate(link.raw);
    names.add(subject).add(issuer);
    link = link.issuerCertificate;
  }
  return names;
}

/** `node:tls` trusts the public authorities or a list, never both, so they are tried in turn. */
export class Trust {
  /** For the next connection. Null for the public authorities. */
  options: OwnTrust | null;
  readonly #own: OwnTrust;
  #mayNarrow = true;

  constructor(private readonly link: ServerLink) {
    this.#own = ownTrust(tls, link.tls, link.host);
    this.options = link.tls.verify ? null : this.#own;
  }

  /**
   * Called when a handshake with `used` has failed. Switches to the plan's own authorities if they
   * may help, and tells whether to dial again.
   */
  widen(used: OwnTrust | null, error: Error, socket: Socket): boolean {
    // Deno 2.5 shakes hands at the first write, and says no more than this of a refusal.
    const mayBeRefusal = error.message === "write UNKNOWN" && socket.bytesRead === 0 &&
      this.#own.ca.length > 0;
    if (used === this.#own || !(mayBeRefusal || ownTrustMayHelp(error, this.link.tls))) {
      return false;
    }
    if (this.options === used) this.options = this.#own;
    return true;
  }

  /**
   * Keeps only the authorities that this server's chain names. Each connection parses the whole
   * list, which for a system's bundle would add 20 ms to its handshake.
   */
  narrow(used: OwnTrust | null, socket: tls.TLSSocket): void {
    if (used !== this.#own || !this.#mayNarrow || used.ca.length < 2) return;
    this.#mayNarrow = false;
    const names = namesInChain(socket);
    const ca = used.ca.filter((pem) => names.has(subjectOf(pem)));
    if (ca.length > 0) this.options = { ...used, ca };
  }
}
