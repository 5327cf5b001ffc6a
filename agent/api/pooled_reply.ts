// What embeddings and rerank have in common: a list of inputs, and a reply with an item for each.
import { isMap, sumOf } from "../../shared/collections.ts";
import type { Fields } from "../../shared/content/request.ts";
import { mapOf, parseJson } from "../../shared/json.ts";
import { BadReply } from "../http/failures.ts";
import type { Api, PooledEvent, Pooling } from "./api.ts";
import { countOf, NO_EVENT } from "./completion_event.ts";
import { errorIn } from "./error_body.ts";

/** Stands for a vector or a long text that was passed over. */
export const SKIPPED = "…";
/** The query of the preflight and the probes. Any tokenizer makes one token of it. */
const PROBE_QUERY = "a";

interface Shape extends Omit<Pooling, "parse"> {
  /** Where servers put the list, unless it is the whole reply. */
  readonly lists: readonly string[];
  isWhole(item: unknown): boolean;
}

/** SGLang's rerank counts each document's tokens beside its score. */
function tokensInItems(items: readonly unknown[]): number | null {
  const counts = items.map((item) => countOf(mapOf(mapOf(item).meta_info).prompt_tokens) ?? 0);
  return counts.every((count) => count > 0) ? sumOf(counts, (count) => count) : null;
}

function tokensIn({ usage, meta, prompt_eval_count }: Fields): number | null {
  const { prompt_tokens, total_tokens } = mapOf(usage);
  const { tokens, billed_units } = mapOf(meta);
  const said = prompt_tokens || total_tokens || mapOf(tokens).input_tokens ||
    mapOf(billed_units).total_tokens || prompt_eval_count;
  return countOf(said || null);
}

function parse({ noun, lists, isWhole }: Shape, json: string): PooledEvent {
  const parsed = parseJson(json);
  const body = mapOf(parsed);
  const items = [parsed, ...lists.map((name) => body[name])].find(Array.isArray);
  const error = isMap(parsed) && (parsed.error || !items?.length) ? errorIn(parsed, json) : null;
  if (error !== null) throw new BadReply("serverError", error);
  if (items === undefined && json.trim() !== "") {
    throw new BadReply("invalid", `expected a list of ${noun}s, got: ${json}`);
  }
  if (!items?.length) throw new BadReply("empty", `the reply held no ${noun}s`);
  const broken = items.find((item) => !isWhole(item));
  if (broken !== undefined) {
    throw new BadReply("invalid", `expected a ${noun}, got: ${JSON.stringify(broken)}`);
  }
  if (new Set(items.map((item, at) => mapOf(item).index ?? at)).size < items.length) {
    throw new BadReply("invalid", `two of the reply's ${noun}s have the same index`);
  }
  const inAll = tokensIn(body);
  return {
    ...NO_EVENT,
    finished: true,
    promptTokens: inAll ?? tokensInItems(items),
    cachedTokens: countOf(mapOf(mapOf(body.usage).prompt_tokens_details).cached_tokens),
    items: items.length,
    countsOnlyItems: inAll === null,
  };
}

export function poolingApi(shape: Shape): Api {
  const { inputsField, queryField } = shape;
  const pooling: Pooling = { ...shape, parse: (json) => parse(shape, json) };
  const query = queryField === undefined ? {} : { [queryField]: PROBE_QUERY };
  return {
    pooling,
    parse: pooling.parse,
    form: { write: (text) => ({ ...query, [inputsField]: [text] }) },
    promptFields: [...Object.keys(query), inputsField],
    limitFields: () => [],
    ownFields: () => ({}),
    takesIgnoreEos: () => false,
    formatFields: () => null,
    // Nothing is streamed.
    varyingKeys: /$^/,
    ending: "",
  };
}
