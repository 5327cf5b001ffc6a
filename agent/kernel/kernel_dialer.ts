import { systemClock } from "../../shared/clock.ts";
import { CONNECT_WITHIN_MS } from "../http/addresses.ts";
import { failureOf } from "../http/failures.ts";
import type { ServerLink } from "../http/server_link.ts";
import type { Dialer, OnConnect, Wire, WireListener } from "../http/wire.ts";
import { ETIMEDOUT, loadLibc } from "./libc.ts";
import { loadLibssl } from "./libssl.ts";
import { type SocketOwner, TcpSocket } from "./tcp_socket.ts";
import { TlsContext } from "./tls_context.ts";
import { type SessionOwner, TlsSession } from "./tls_session.ts";

/** Dials through the system's libc and libssl, so that each read has the kernel's arrival time. */
export class KernelDialer implements Dialer {
  readonly tls: TlsContext | null;

  /** Throws where a library is missing, or OpenSSL refuses the client's certificate. */
  constructor(readonly link: ServerLink, readonly onConnect: OnConnect) {
    loadLibc();
    if (link.isSecure) loadLibssl();
    this.tls = link.isSecure ? new TlsContext(link.tls) : null;
  }

  dial(address: string | null, listener: WireListener): Wire {
    return new KernelWire(this, address, listener);
  }

  close(): void {
    this.tls?.close();
  }
}

class KernelWire implements Wire, SocketOwner, SessionOwner {
  readonly #startedAt = performance.now();
  #connectedAt = NaN;
  #socket: TcpSocket | null = null;
  #session: TlsSession | null = null;
  /** The name's addresses that are still to be tried. */
  #untried: readonly string[] = [];
  #cancelTimer: (() => void) | null = null;
  #refusal: Error | null = null;
  #isClosed = false;

  constructor(
    private readonly dialer: KernelDialer,
    private readonly address: string | null,
    private readonly listener: WireListener,
  ) {
    const { addresses } = dialer.link;
    const known = address === null ? addresses.known : [address];
    if (known.length > 0) this.#connect(known);
    else addresses.lookUp().then((found) => this.#connect(found), (error) => this.onEnd(error));
  }

  get pendingBytes(): number {
    return this.#socket?.pendingBytes ?? 0;
  }

  get remoteAddress(): string | null {
    return this.#socket?.address ?? null;
  }

  write(bytes: Uint8Array, onRoom?: () => void): void {
    if (this.#session === null) this.#socket!.write(bytes, bytes.length);
    else this.#session.write(bytes);
    if (onRoom !== undefined) this.#socket!.awaitRoom(onRoom);
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelTimer?.();
    this.#session?.close();
    this.#socket?.close();
  }

  onConnected(): void {
    const { tls, link } = this.dialer;
    this.#connectedAt = performance.now();
    this.#cancelTimer?.();
    this.#cancelTimer = null;
    if (tls === null) return this.#becomeReady(null);
    try {
      this.#session = new TlsSession(tls, link.host, this.#socket!, this);
    } catch (error) {
      this.onEnd(error as Error);
    }
  }

  onSecure(): void {
    this.#becomeReady(performance.now() - this.#connectedAt);
  }

  onBytes(bytes: Uint8Array, length: number, at: number): void {
    if (this.#session === null) this.listener.onBytes(bytes, length, at);
    else this.#session.receive(bytes, length, at);
  }

  onPlain(bytes: Uint8Array, length: number, at: number): void {
    this.listener.onBytes(bytes, length, at);
  }

  onEnd(error: Error | null): void {
    if (this.#isClosed) return;
    const hasConnected = !Number.isNaN(this.#connectedAt);
    const isAddressAtFault = !hasConnected && !failureOf(error).outOfSockets;
    // Without IPv6, dialling ::1 fails as if the ports were used up. The error of another address
    // is then the one to report.
    if (isAddressAtFault) this.#refusal ??= error;
    if (!hasConnected && this.#untried.length > 0) return this.#connect(this.#untried);
    this.close();
    if (!isAddressAtFault || this.address === null) {
      return this.listener.onClosed(hasConnected ? error : this.#refusal ?? error);
    }
    this.dialer.link.addresses.drop(this.address);
    this.listener.onMisdialled();
  }

  #becomeReady(tlsMs: number | null): void {
    this.#socket!.endHandshake();
    this.listener.onReady();
    this.dialer.onConnect(this.#connectedAt - this.#startedAt, tlsMs);
  }

  #connect([first, ...rest]: readonly string[]): void {
    if (this.#isClosed) return;
    this.#untried = rest;
    this.#cancelTimer?.();
    this.#socket?.close();
    try {
      const socket = this.#socket = new TcpSocket(first!, this.dialer.link.port, this);
      // The last address has no time limit of its own, only the request's.
      if (rest.length === 0 && this.address === null) return;
      this.#failAfter(CONNECT_WITHIN_MS, () => socket.connectError(ETIMEDOUT));
    } catch (error) {
      // A timer, not a microtask: a caller that dials again at once must not starve the event loop.
      this.#failAfter(0, () => error as Error);
    }
  }

  #failAfter(ms: number, errorOf: () => Error): void {
    this.#cancelTimer = systemClock.at(performance.now() + ms, () => this.onEnd(errorOf()));
  }
}
