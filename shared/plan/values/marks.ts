import { z } from "zod";
import { isMap } from "../../collections.ts";
import { namesNumericCredential } from "./credentials.ts";

/** What a piece of text in a plan is. Every text key has one, and all that guards it follows. */
export type Mark =
  | "plain"
  /** A credential that only the coordinator uses, and one that agents send to the server. */
  | "secret"
  | "server_secret"
  /** Maps sent to the server, in which an entry's name tells whether it is a credential. */
  | "headers"
  | "body"
  /** An address that agents send to, and one that the coordinator calls. */
  | "server_url"
  | "service_url"
  /** Is written with the cloud credentials in the coordinator's environment. */
  | "bucket"
  | "input_path"
  /** A path, or else a model on the Hub. */
  | "tokenizer_path"
  | "output_path";

export type KeyPath = (string | number)[];

export interface MarkedText {
  readonly text: string;
  readonly mark: Mark;
  readonly path: KeyPath;
  /** The part of `path` inside a marked map or list. */
  readonly below: KeyPath;
}

const MARKS = z.registry<{ mark: Mark }>();

/** The mark covers all text inside `schema`, and survives `.optional()`, `.describe()` and such. */
export function marked<Schema extends z.ZodType>(mark: Mark, schema: Schema): Schema {
  const copy = schema.clone();
  MARKS.add(copy, { mark });
  return copy;
}

export function markOf(schema: z.core.$ZodType): Mark | undefined {
  return MARKS.get(schema)?.mark;
}

/** What a wrapper wraps. Of a pipe, the side that is no transform: a plan parses to itself. */
export function innerOf(schema: z.core.$ZodType): z.core.$ZodType | undefined {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (def.type === "pipe") return def.in instanceof z.ZodTransform ? def.out : def.in;
  if (def.type === "lazy") return def.getter();
  return "innerType" in def ? def.innerType : undefined;
}

function childOf(schema: z.core.$ZodType | undefined, key: string): z.core.$ZodType | undefined {
  if (schema instanceof z.ZodObject) return schema.shape[key];
  if (schema instanceof z.ZodRecord) return schema.valueType;
  return schema instanceof z.ZodArray ? schema.element : undefined;
}

/** A copy of a checked value with each text changed, or left out where `change` gives nothing. */
export function mapTexts<Value>(
  root: z.ZodType<Value>,
  whole: Value,
  change: (found: MarkedText) => string | undefined,
): Value {
  function visit(
    value: unknown,
    path: KeyPath,
    schema?: z.core.$ZodType,
    held?: { mark: Mark; depth: number },
  ): unknown {
    const mark = schema && markOf(schema);
    if (mark) return visit(value, path, undefined, { mark, depth: path.length });
    const inner = schema instanceof z.ZodUnion
      ? schema.options.find((option) => z.safeParse(option, value).success)
      : schema && innerOf(schema);
    if (inner) return visit(value, path, inner);
    if (typeof value === "string") {
      const below = held ? path.slice(held.depth) : [];
      return change({ text: value, mark: held?.mark ?? "plain", path, below });
    }
    if (typeof value === "number" && held?.mark === "body" && namesNumericCredential(path.at(-1))) {
      // A key of digits that was written without quotes. It stays a number unless it is changed.
      const changed = visit(String(value), path, undefined, held);
      return changed === String(value) ? value : changed;
    }
    const child = (item: unknown, key: string | number): unknown =>
      visit(item, [...path, key], childOf(schema, String(key)), held);
    if (Array.isArray(value)) return value.map(child).filter((item) => item !== undefined);
    if (!isMap(value)) return value;
    const entries = Object.entries(value).map(([key, item]) => [key, child(item, key)]);
    return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
  }
  return visit(whole, [], root) as Value;
}

/** Every text in a checked value, or only those with one of `marks`. */
export function textsOf<Value>(
  root: z.ZodType<Value>,
  whole: Value,
  ...marks: Mark[]
): MarkedText[] {
  const texts: MarkedText[] = [];
  mapTexts(root, whole, (found) => void texts.push(found));
  return texts.filter(({ mark }) => marks.length === 0 || marks.includes(mark));
}
