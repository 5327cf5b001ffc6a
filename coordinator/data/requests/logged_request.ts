// Finds the request in one row of a log. No message quotes a row, which may hold credentials.
import { isMap } from "../../../shared/collections.ts";
import { membersOf, objectOf } from "../../../shared/content/json_members.ts";
import type { Fields } from "../../../shared/content/request.ts";
import type { ApiType } from "../../../shared/plan/values/apis.ts";
import { BadRecord, isBlank, looseName, type SourceRecord } from "../records/source_record.ts";
import { TIME_NAMES } from "../traces/layouts.ts";
import { apiOf, hasPrompt } from "./api_of.ts";

/**
 * As `looseName` spells them. In a body without a wrapper, only the first name of each list counts.
 */
export const BODY_NAMES = ["body", "request", "payload", "requestbody"];
const URL_NAMES = ["url", "path", "uri", "requesturi", "endpoint"];
/** An access log has it under `request`: "POST /v1/messages HTTP/1.1". */
const REQUEST_LINE = /^[A-Z]+ \S+( HTTP\/[\d.]+)?$/;
const SESSION_NAMES = ["sessionid"];
const BESIDE_A_BODY = [TIME_NAMES[0], URL_NAMES[0], SESSION_NAMES[0]];
/** Gateways take these in a body, and would call the recorded host with the recorded key. */
const CREDENTIAL_NAMES = `apikey xapikey authorization headers extraheaders apibase baseurl
  awsaccesskeyid awssecretaccesskey awssessiontoken vertexcredentials`.split(/\s+/);
const DEEPEST_BODY = 3;
const LONGEST_SESSION = 1000;

export interface LoggedRequest {
  readonly api: ApiType;
  /** The body as it was written, and parsed. */
  readonly text: string;
  readonly body: Fields;
  readonly timestamp: unknown;
  readonly session: string | null;
  /** The fields around the body that are not read, and the credentials taken out of it. */
  readonly unread: readonly string[];
  readonly withheld: readonly string[];
}

/** An object of a row. One from a table has no text. */
interface Layer {
  readonly fields: Fields;
  readonly text: string | undefined;
}

function keyAmong({ fields }: Layer, names: readonly string[]): string | undefined {
  const keys = Object.keys(fields).filter((key) => !isBlank(fields[key]));
  const loose = keys.map(looseName);
  return names.map((name) => keys[loose.indexOf(name)]).find((key) => key !== undefined);
}

function textAt({ text }: Layer, key: string): string | undefined {
  return text && membersOf(text).findLast(({ name }) => name === key)?.value;
}

function layerAt(outer: Layer, key: string): Layer | null {
  const value = outer.fields[key];
  if (isMap(value)) return { fields: value, text: textAt(outer, key) };
  if (typeof value !== "string" || !/^\s*\{/.test(value)) return null;
  try {
    return { fields: JSON.parse(value), text: value };
  } catch {
    throw new BadRecord(`its ${key} is not valid JSON, as when a log cuts long bodies short`);
  }
}

/** From the row inward. The last is the body. */
function layersOf(layer: Layer, depth = 0): Layer[] {
  if (depth === DEEPEST_BODY || (depth > 0 && hasPrompt(layer.fields))) return [layer];
  let others: Layer[] = [];
  for (const name of BODY_NAMES) {
    const key = keyAmong(layer, [name]);
    const inner = key === undefined ? null : layerAt(layer, key);
    if (inner === null) continue;
    others = layersOf(inner, depth + 1);
    if (hasPrompt(others.at(-1)!.fields)) return [layer, ...others];
  }
  return hasPrompt(layer.fields) ? [layer] : [layer, ...others];
}

function sessionOf(value: unknown, text: () => string | undefined): string | null {
  if (value === undefined) return null;
  const id = typeof value === "number" ? text() ?? value : value;
  if (typeof id !== "object" && String(id).length <= LONGEST_SESSION) return String(id);
  throw new BadRecord(`its session_id is no text of up to ${LONGEST_SESSION} characters`);
}

/** The server would call the recorded host, with any recorded token. */
function namesToolServer({ tools, mcp_servers }: Fields): boolean {
  const isRemote = (tool: unknown): boolean =>
    isMap(tool) && tool.type === "mcp" &&
    Boolean(tool.server_url ?? tool.authorization ?? tool.headers);
  return (Array.isArray(mcp_servers) && mcp_servers.length > 0) ||
    (Array.isArray(tools) && tools.some(isRemote));
}

/** Throws a BadRecord if the row holds no request. */
export function loggedRequest(record: SourceRecord, preferred: ApiType): LoggedRequest {
  const { value, problem } = record;
  if (problem !== undefined) throw new BadRecord(problem.replace(/ \(.*\)/s, ""));
  if (!isMap(value)) throw new BadRecord("it is not an object");
  const layers = layersOf({ fields: value, text: record.text });
  const { fields: body, text } = layers.at(-1)!;
  const isBare = layers.length === 1;
  const around = isBare ? layers : layers.slice(0, -1);
  const read = new Set<string>();
  function beside(names: readonly string[]): [value?: unknown, text?: () => string | undefined] {
    for (const layer of around) {
      const key = keyAmong(layer, isBare ? names.slice(0, 1) : names);
      if (key === undefined) continue;
      read.add(key);
      return [layer.fields[key], () => textAt(layer, key)];
    }
    return [];
  }
  const [[timestamp], [request]] = [beside(TIME_NAMES), beside(["request"])];
  const isLine = !isBare && typeof request === "string" && REQUEST_LINE.test(request);
  const [url = isLine ? request : null] = beside(URL_NAMES);
  const [session, sessionText] = beside(SESSION_NAMES);
  if (isBare && !hasPrompt(body)) {
    throw new BadRecord("it is no request body, and has none under body, request or payload");
  }
  if (url !== null && typeof url !== "string") throw new BadRecord("its url is not text");
  const api = apiOf(body, url, preferred);
  if (namesToolServer(body)) {
    throw new BadRecord("its body names an MCP server, and recorded hosts are never used");
  }
  if (text === undefined) throw new BadRecord("a table must hold the body as JSON text");
  const names = Object.keys(body);
  const withheld = names.filter((name) => CREDENTIAL_NAMES.includes(looseName(name)));
  const own = isBare ? names.filter((name) => BESIDE_A_BODY.includes(looseName(name))) : [];
  const removed = new Set([...withheld, ...own]);
  const unread = isBare ? [] : around.flatMap(({ fields }) => Object.keys(fields))
    .filter((name) => !read.has(name) && !BODY_NAMES.includes(looseName(name)));
  return {
    api,
    text: removed.size === 0
      ? text
      : objectOf(membersOf(text).filter(({ name }) => !removed.has(name))),
    body,
    timestamp,
    session: sessionOf(session, sessionText!),
    unread,
    withheld,
  };
}
