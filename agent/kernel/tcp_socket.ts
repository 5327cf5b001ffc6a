import { isIPv6 } from "node:net";
import {
  AF_INET,
  AF_INET6,
  cString,
  EAGAIN,
  EINPROGRESS,
  EINTR,
  EMFILE,
  errno,
  IPPROTO_TCP,
  libc,
  MSG_NOSIGNAL,
  O_CLOEXEC,
  O_NONBLOCK,
  POLLOUT,
  RLIMIT_NOFILE,
  SHUT_RDWR,
  SO_ERROR,
  SO_TIMESTAMPNS,
  SOCK_STREAM,
  SOL_SOCKET,
  systemError,
  TCP_NODELAY,
  words,
} from "./libc.ts";
import { Poller, type Watched } from "./poller.ts";
import { sharedReader } from "./stamps.ts";

/** The load leaves these descriptors to the rest of the process, for its broker and its report. */
const SPARED = { share: 1 / 8, most: 64 } as const;

const ON = words(1).fill(1);
const option = words(1);
const optionLength = words(1);
let firstSparedFd: number | undefined;

export interface SocketOwner {
  onConnected(): void;
  /** The bytes are valid only during the call. */
  onBytes(bytes: Uint8Array, length: number, at: number): void;
  /** Once, when the socket is already closed. `error` is null where the server closed in good order. */
  onEnd(error: Error | null): void;
}

/** A `sockaddr_in` or a `sockaddr_in6`. */
export function socketAddress(address: string, port: number): Uint8Array<ArrayBuffer> {
  const [family, length, at] = isIPv6(address) ? [AF_INET6, 28, 8] : [AF_INET, 16, 4];
  const bytes = new Uint8Array(new ArrayBuffer(length));
  bytes.set([family, 0, port >> 8, port & 0xff]);
  if (libc.inet_pton(family, cString(address), bytes.subarray(at)) === 1) return bytes;
  throw new Error(`connect EINVAL ${address}:${port}`);
}

function findFirstSparedFd(): number {
  const limits = new BigUint64Array(new ArrayBuffer(16));
  libc.getrlimit(RLIMIT_NOFILE, limits);
  const limit = Number(limits[0]);
  return limit - Math.min(SPARED.most, limit * SPARED.share);
}

/** A descriptor that never blocks, sends at once, and stamps what arrives. */
export function openStampedSocket(family: number): number {
  const fd = libc.socket(family, SOCK_STREAM | O_NONBLOCK | O_CLOEXEC, 0);
  if (fd < 0) throw systemError("socket", errno());
  if (fd >= (firstSparedFd ??= findFirstSparedFd())) {
    libc.close(fd);
    throw systemError("socket", EMFILE);
  }
  libc.setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, ON, 4);
  libc.setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, ON, 4);
  return fd;
}

/** A TCP connection whose reads carry the kernel's arrival times. Its owner hears from the poller alone. */
export class TcpSocket implements Watched {
  readonly fd: number;
  pendingBytes = 0;
  readonly #poller: Poller;
  readonly #reader = sharedReader();
  #state: "connecting" | "open" | "closed" = "connecting";
  /** Copies of what the kernel had no room for, oldest first. */
  #unsent: Uint8Array[] | null = null;
  #onRoom: (() => void) | null = null;
  #writeError: Error | null = null;
  #isShakingHands = true;
  /** Packets that came out of order must not turn time back. */
  #notBefore = -Infinity;

  /** Throws if it cannot even begin to connect. */
  constructor(readonly address: string, readonly port: number, readonly owner: SocketOwner) {
    const target = socketAddress(address, port);
    this.fd = openStampedSocket(target[0]!);
    try {
      const code = libc.connect(this.fd, target, target.length) < 0 ? errno() : 0;
      if (code !== 0 && code !== EINPROGRESS) throw this.connectError(code);
      this.#poller = Poller.current;
      this.#poller.watch(this);
    } catch (error) {
      libc.close(this.fd);
      throw error;
    }
    this.#poller.handshakes++;
  }

  connectError(code: number): Error {
    return systemError("connect", code, `${this.address}:${this.port}`);
  }

  /** Once it is connected. The bytes may be reused as soon as it returns. */
  write(bytes: Uint8Array, length: number): void {
    if (this.#state !== "open") return;
    const sent = this.#unsent === null ? this.#send(bytes, length) : 0;
    if (sent === length) return;
    if (this.#unsent === null) this.#poller.watchWrites(this, true);
    (this.#unsent ??= []).push(bytes.slice(sent, length));
    this.pendingBytes += length - sent;
  }

  /** Calls back from the poller, once all that was written has gone to the kernel. */
  awaitRoom(onRoom: () => void): void {
    if (this.#state !== "open" || this.#writeError !== null) return;
    this.#onRoom = onRoom;
    this.#poller.watchWrites(this, true);
  }

  /** From now on the kernel times all that it reads, so the poller may nap again. */
  endHandshake(): void {
    if (this.#isShakingHands) this.#poller.handshakes--;
    this.#isShakingHands = false;
  }

  /** A refusal may be waiting to be read, so the owner is told only at the end of the reading. */
  breakOff(error: Error): void {
    this.#writeError ??= error;
    libc.shutdown(this.fd, SHUT_RDWR);
  }

  close(): void {
    if (this.#state === "closed") return;
    this.endHandshake();
    this.#state = "closed";
    this.#unsent = null;
    libc.close(this.fd);
    this.#poller.forget(this);
  }

  onEvents(events: number): void {
    if (this.#state === "connecting") return this.#finishConnecting();
    if ((events & POLLOUT) !== 0) this.#sendUnsent();
    if (events !== POLLOUT) this.#read();
  }

  #finishConnecting(): void {
    optionLength[0] = 4;
    libc.getsockopt(this.fd, SOL_SOCKET, SO_ERROR, option, optionLength);
    if (option[0] !== 0) return this.#end(this.connectError(option[0]!));
    this.#state = "open";
    this.#poller.watchWrites(this, false);
    this.owner.onConnected();
  }

  #read(): void {
    const reader = this.#reader;
    const length = reader.read(this.fd);
    if (length <= 0) {
      const code = length < 0 ? errno() : 0;
      if (code === EAGAIN || code === EINTR) return;
      return this.#end(code === 0 ? this.#writeError : systemError("read", code));
    }
    const { stamp } = reader;
    const now = performance.now();
    const at = this.#notBefore = Math.max(this.#notBefore, stamp <= now ? stamp : now);
    this.owner.onBytes(reader.bytes, length, at);
  }

  /** The count of bytes that need no further try. */
  #send(bytes: Uint8Array, length: number): number {
    const sent = libc.send(this.fd, bytes as BufferSource, BigInt(length), MSG_NOSIGNAL);
    if (sent >= 0) return sent;
    const code = errno();
    if (code === EAGAIN || code === EINTR) return 0;
    this.breakOff(systemError("write", code));
    return length;
  }

  #sendUnsent(): void {
    const unsent = this.#unsent ?? [];
    for (let bytes = unsent[0]; bytes !== undefined; bytes = unsent[0]) {
      const sent = this.#send(bytes, bytes.length);
      this.pendingBytes -= sent;
      if (sent < bytes.length) return void (unsent[0] = bytes.subarray(sent));
      unsent.shift();
    }
    this.#unsent = null;
    this.#poller.watchWrites(this, false);
    const onRoom = this.#onRoom;
    this.#onRoom = null;
    onRoom?.();
  }

  #end(error: Error | null): void {
    this.close();
    this.owner.onEnd(error);
  }
}
