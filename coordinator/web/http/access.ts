import { createHash, timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import { bareHost, isLoopback } from "../../../shared/address.ts";
import type { Environment } from "../../../shared/environment.ts";
import { InputError } from "../../../shared/errors.ts";
import type { ListenAddress } from "../../../shared/process/monitoring.ts";

const TOKEN_VARIABLE = "TOKENFLEET_WEB_TOKEN";
const TOKEN = /^[!-~]{16,512}$/;
/** What a form on any site can send without the browser asking us first. */
const FORM_TYPES = /^\s*(text\/plain|multipart\/form-data|application\/x-www-form-urlencoded)/i;
/** A name or an address in brackets, and perhaps a port. */
const HOST = /^([\w.-]+|\[[\da-f:.]+\])(:\d*)?$/i;
export const WRONG_TYPE = "Set Content-Type to application/yaml or application/json.";
export const LOGIN_PATH = "/login";

export function isLoopbackUrl({ hostname }: URL): boolean {
  return isLoopback(bareHost(hostname));
}

function same(given: string | undefined, secret: string): boolean {
  const digest = (text: string): Uint8Array => createHash("sha256").update(text).digest();
  return given !== undefined && timingSafeEqual(digest(given), digest(secret));
}

/** Comes before all else, since the request's URL is put together from this header. */
export function hasValidHost({ headers }: Request): boolean {
  const host = headers.get("host");
  return host === null || (HOST.test(host) && URL.canParse(`http://${host}`));
}

/** Following a link here is harmless: the other site cannot see the page. */
function isFromAnotherSite({ req }: Context): boolean {
  // No page can set this header, and it holds where a proxy has rewritten Host or dropped its port.
  if (req.header("sec-fetch-site") === "same-origin") return false;
  const origin = req.header("origin");
  if (origin !== undefined && URL.parse(origin)?.host !== req.header("host")) return true;
  const isLink = req.method === "GET" && req.header("sec-fetch-dest") === "document";
  return /^(cross|same)-site$/.test(req.header("sec-fetch-site") ?? "") && !isLink;
}

/** Who may use the web port. */
export class Access {
  readonly #token: string | null;
  /** Browsers share cookies among a host's ports, so the cookie holds this and not the token. */
  readonly #session = crypto.randomUUID();
  readonly #cookie = `tokenfleet-${crypto.randomUUID().slice(0, 8)}`;

  constructor({ hostname }: ListenAddress, env: Environment) {
    this.#token = env(TOKEN_VARIABLE)?.trim() || null;
    const advice = `Set ${TOKEN_VARIABLE} (try \`openssl rand -hex 24\`).`;
    if (this.#token === null && !isLoopback(hostname)) {
      throw new InputError(`A dashboard on ${hostname} would let anyone control runs. ${advice}`);
    }
    if (this.#token !== null && !TOKEN.test(this.#token)) {
      throw new InputError(`The token needs 16 to 512 ASCII characters and no space. ${advice}`);
    }
  }

  get needsToken(): boolean {
    return this.#token !== null;
  }

  /** Gives the browser a session if the token is right. */
  signIn(context: Context, token: string): boolean {
    if (this.#token === null || !same(token.trim(), this.#token)) return false;
    const secure = context.req.header("origin")?.startsWith("https:");
    setCookie(context, this.#cookie, this.#session, { httpOnly: true, sameSite: "Lax", secure });
    return true;
  }

  readonly guard: MiddlewareHandler = (context, next): Promise<void> => {
    const { req } = context;
    // A name that its owner has pointed at 127.0.0.1 would make that site our own origin.
    if (this.#token === null && !isLoopbackUrl(new URL(req.url))) {
      const message = `Use localhost or 127.0.0.1, or set ${TOKEN_VARIABLE} to allow other names.`;
      throw new HTTPException(403, { message });
    }
    if (isFromAnotherSite(context)) {
      throw new HTTPException(403, { message: "Requests from other sites are refused." });
    }
    if (req.path === LOGIN_PATH) return next();
    if (!this.admits(context)) {
      const message = `Send ${TOKEN_VARIABLE} as "Authorization: Bearer TOKEN".`;
      throw new HTTPException(401, { message });
    }
    if (req.method === "POST" && FORM_TYPES.test(req.header("content-type") ?? "")) {
      throw new HTTPException(415, { message: WRONG_TYPE });
    }
    return next();
  };

  admits(context: Context): boolean {
    const bearer = /^Bearer +(\S+)$/i.exec(context.req.header("authorization") ?? "")?.[1];
    return this.#token === null || same(bearer, this.#token) ||
      same(getCookie(context, this.#cookie), this.#session);
  }
}
