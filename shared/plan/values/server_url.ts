// What a `base_url` means: the URLs that follow from it, and how the key is sent there.
import { isMap } from "../../collections.ts";
import { mapOf } from "../../json.ts";
import { REDACTED } from "../../text.ts";
import { API_TRAITS, API_TYPES, type ApiType } from "./apis.ts";

const ENDS_IN_ENDPOINT =
  /(\/(chat\/)?completions|\/responses|\/messages|\/embeddings|(\/v2)?\/rerank)\/*$/;
/** A gateway may serve these under a path that ends as another API's endpoint does. */
const COMPLETION_APIS: readonly unknown[] = ["completion", "chat"];
const PUBLIC_PAIR = /^api-version=[\w.-]*$/i;
const AZURE_DEPLOYMENT = /\/deployments\/([^/?]+)/;

/** The API whose endpoint the address ends in, if any. */
export function apiNamedBy(address: string): ApiType | null {
  const found = ENDS_IN_ENDPOINT.exec(URL.parse(address)?.pathname ?? "");
  const route = found?.[1]?.replace("/v2", "");
  return API_TYPES.find((type) => API_TRAITS[type].route === route) ?? null;
}

/** Whether requests go to this very address. A plain `/v1/…` endpoint only names the server. */
export function isUsedAsTyped(address: string): boolean {
  if (apiNamedBy(address) === null) return false;
  const { pathname, search } = new URL(address);
  return search !== "" || !pathname.replace(ENDS_IN_ENDPOINT, "").endsWith("/v1");
}

/** A base without its `/v1` or plain `/v1` endpoint. It keeps a `/v1` that tells it from an endpoint. */
export function plainBase({ origin, pathname, search }: URL): string {
  const path = pathname.replace(/\/+/g, "/").replace(ENDS_IN_ENDPOINT, "").replace(
    /(\/v1)?\/?$/,
    "",
  );
  return origin + path + (ENDS_IN_ENDPOINT.test(path) ? "/v1" : "") + search;
}

/** A route beside the API, such as `/metrics`. Every call carries the base's query. */
export function routeUrl(baseUrl: string, path: string): string {
  const { origin, pathname, search } = new URL(baseUrl);
  const root = pathname.replace(ENDS_IN_ENDPOINT, "").replace(/(\/v1)?\/*$/, "");
  return origin + root + path + search;
}

/** What may stand between the base and the API's routes, in the order to try. */
export function prefixesOf(baseUrl: string): readonly string[] {
  const { pathname } = new URL(baseUrl);
  if (!isUsedAsTyped(baseUrl)) return pathname === "/" ? ["/v1"] : ["/v1", ""];
  // Servers put rerank beside `/v1` as well as in it.
  if (apiNamedBy(baseUrl) === "rerank") return ["/v1", ""];
  return [pathname.replace(ENDS_IN_ENDPOINT, "").endsWith("/v1") ? "/v1" : ""];
}

export function completionUrl(baseUrl: string, type: ApiType, prefix?: string): string {
  if (isUsedAsTyped(baseUrl) && apiNamedBy(baseUrl) === type) return baseUrl;
  return routeUrl(baseUrl, (prefix ?? prefixesOf(baseUrl)[0]) + API_TRAITS[type].route);
}

/** The `name=value` pairs of a query that may be credentials: all but `api-version`. */
export function secretPairs(query: string): string[] {
  return query.split("&").filter((pair) => !PUBLIC_PAIR.test(pair));
}

export function shownQuery(query: string): string {
  const open = query.split("&").filter((pair) => PUBLIC_PAIR.test(pair));
  return [...open, ...secretPairs(query).length > 0 ? [REDACTED] : []].join("&");
}

/** A server's URL as it may be printed or saved. */
export function shownUrl(url: string): string {
  return url.replace(/\?(.+)$/s, (_whole: string, query: string) => `?${shownQuery(query)}`);
}

/** An Azure deployment serves one model, whatever a request names. */
export function deploymentOf(baseUrl: string): string | undefined {
  return AZURE_DEPLOYMENT.exec(new URL(baseUrl).pathname)?.[1];
}

/** The headers that carry `server.api_key`, by lower-case name. */
export function keyHeaders(
  { api_key: key, api_key_header }: { api_key?: string; api_key_header?: string },
  baseUrl: string,
  type: ApiType,
): [string, string][] {
  if (!key) return [];
  const bearer: [string, string] = ["authorization", `Bearer ${key}`];
  const name = api_key_header?.toLowerCase();
  if (name !== undefined) return [name === "authorization" ? bearer : [name, key]];
  const own = API_TRAITS[type].keyHeader;
  // vLLM takes only a bearer token on any API. Anthropic would take that for an OAuth token.
  if (own) {
    return new URL(baseUrl).hostname === "api.anthropic.com" ? [[own, key]] : [bearer, [own, key]];
  }
  // Azure takes a key in `api-key`, and an Entra token, which is a JWT, as a bearer.
  const isAzureKey = deploymentOf(baseUrl) !== undefined && baseUrl.includes("api-version=") &&
    !key.startsWith("eyJ");
  return isAzureKey ? [bearer, ["api-key", key]] : [bearer];
}

function impliedApi(address: string): ApiType | null {
  const named = apiNamedBy(address);
  return COMPLETION_APIS.includes(named) && !isUsedAsTyped(address) ? null : named;
}

/** For completions or chat, a `base_url` such as `http://gateway/messages` is a base like any other. */
function withPathAsBase(server: unknown): unknown {
  if (!isMap(server) || typeof server.base_url !== "string") return server;
  const address = server.base_url;
  if (!isUsedAsTyped(address) || COMPLETION_APIS.includes(apiNamedBy(address))) return server;
  return { ...server, base_url: address.trim().replace(/\/*(?=\?|$)/, "/v1") };
}

/** Gives a written plan that names no `api.type` the one that its URLs imply. */
export function withApiOfUrls(written: unknown): unknown {
  if (!isMap(written) || !isMap(written.api ?? {})) return written;
  const fleet = mapOf(written.fleet);
  const regions = Object.entries(mapOf(fleet.regions));
  const urls = [written.server, ...regions.map(([, region]) => region)]
    .flatMap((it) => isMap(it) && typeof it.base_url === "string" ? [it.base_url] : []);
  const api = mapOf(written.api);
  const type = api.type ?? urls.map(impliedApi).find(Boolean);
  if (!type) return written;
  if (!COMPLETION_APIS.includes(type)) return { ...written, api: { ...api, type } };
  const based = Object.fromEntries(regions.map(([name, it]) => [name, withPathAsBase(it)]));
  return {
    ...written,
    api: { ...api, type },
    ...isMap(written.server) && { server: withPathAsBase(written.server) },
    ...regions.length > 0 && { fleet: { ...fleet, regions: based } },
  };
}
