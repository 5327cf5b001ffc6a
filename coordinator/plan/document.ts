import {
  Composer,
  CST,
  isAlias,
  isMap as isMapNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type Scalar,
  YAMLError,
  type YAMLMap,
  YAMLParseError,
} from "yaml";
import { isMap } from "../../shared/collections.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { fileError } from "../io/files.ts";
import { countLineEnds, MEGABYTE } from "../io/text_file.ts";
import { shownKey } from "./key_paths.ts";
import { pathOf, type Shape, shapeAt as shapeInPlan } from "./shape.ts";

export const MAX_PLAN_MEGABYTES = 1;
export const MAX_DEPTH = 64;
const MAX_VALUES = 200_000;
const MAX_EXPANDED_MEGABYTES = 16;

const TOO_DEEP = `is nested more than ${MAX_DEPTH} deep.`;
const TOO_MANY = `the plan expands to over ${MAX_VALUES.toLocaleString("en-US")} values.`;

const NON_BREAKING = "replace the non-breaking spaces with plain ones";
const QUOTE_IT = "put the value in quotes";

/** The parser's own messages may quote the text, which may be a secret. */
const SYNTAX_HINTS: Partial<Record<YAMLError["code"], string>> = {
  TAB_AS_INDENT: "indent with spaces, not tabs",
  BAD_INDENT: "line this up with the keys above it, or close the bracket that is open",
  MULTIPLE_DOCS: "a plan is one document: remove this ---",
  BLOCK_AS_IMPLICIT_KEY: `check the indentation; if a value holds ": ", ${QUOTE_IT}`,
  MULTILINE_IMPLICIT_KEY: "a key needs a colon and a space after it",
  MISSING_CHAR: "a quote, bracket, comma, colon or dash is missing",
  BAD_DQ_ESCAPE: "use single quotes around text with backslashes",
  BAD_SCALAR_START: QUOTE_IT,
  TAG_RESOLVE_FAILED: `if a value starts with "!", ${QUOTE_IT}`,
};

/** What comes along when a plan is pasted from a page. Looked for only once reading has failed. */
const PASTE_FAULTS: [RegExp, string][] = [
  [/^```/m, "remove the Markdown fence (```)"],
  [/^[ \t]*\/\//m, "start comments with #, not //"],
  [/(^[ -]*|:)\u00a0/m, NON_BREAKING],
];

function throwIfPasted(text: string, name: string): void {
  for (const [pattern, remedy] of PASTE_FAULTS) {
    const at = text.search(pattern);
    if (at < 0) continue;
    const line = countLineEnds(text.slice(0, at)) + 1;
    throw fileError(name, line, `is not valid YAML or JSON: ${remedy}.`);
  }
}

/** A value in an experiment's variant or matrix is read as the key that it is for. */
function shapeAt(path: KeyPath): Shape | undefined {
  const [section, part, ...rest] = path;
  const item = rest.findIndex((key) => typeof key === "number");
  const isValue = section === "experiment" &&
    (part === "variants" ? rest.length > 1 : part === "matrix" && item >= 0);
  if (!isValue) return shapeInPlan(path);
  const keys = rest.toSpliced(part === "variants" ? 0 : item, 1);
  return shapeInPlan(pathOf(keys.join("."))) ?? {};
}

export interface Document {
  value: unknown;
  /** The line of a key, or undefined if the text does not have it. */
  lineOf(path: KeyPath): number | undefined;
}

/** Turns syntax into values, noting each key's line and bounding what aliases expand to. */
class Reader {
  readonly lines = new Map<string, number>();
  readonly counter = new LineCounter();
  readonly #anchors = new Map<string, ParsedNode>();
  readonly #targets = new Map<ParsedNode, ParsedNode>();
  #values = 0;
  #characters = 0;
  #depth = 0;

  constructor(readonly name: string) {}

  #lineOf(node: ParsedNode): number {
    return this.counter.linePos(node.range[0]).line;
  }

  #fail(node: ParsedNode, problem: string): never {
    throw fileError(this.name, this.#lineOf(node), problem);
  }

  #resolve(node: ParsedNode): ParsedNode {
    const known = this.#targets.get(node);
    if (known) return known;
    const target = isAlias(node) ? this.#anchors.get(node.source) : node;
    if (!target) this.#fail(node, `this alias has no anchor; if it is text, ${QUOTE_IT}.`);
    if (node.anchor) this.#anchors.set(node.anchor, node);
    if (node.anchor || isAlias(node)) this.#targets.set(node, target);
    return target;
  }

  read(written: ParsedNode | null, path: KeyPath): unknown {
    if (written === null) return null;
    if (++this.#values > MAX_VALUES) this.#fail(written, TOO_MANY);
    if (++this.#depth > MAX_DEPTH) this.#fail(written, TOO_DEEP);
    const node = this.#resolve(written);
    this.#characters += path.join().length + (isScalar(node) ? node.source.length : 0);
    if (this.#characters > MAX_EXPANDED_MEGABYTES * MEGABYTE) {
      this.#fail(written, `the plan expands to over ${MAX_EXPANDED_MEGABYTES} MB.`);
    }
    const value = isMapNode(node)
      ? this.#readMap(node, path)
      : isSeq(node)
      ? node.items.map((item, index) => this.#readEntry(item, item, [...path, index]))
      : scalarValue(node as Scalar.Parsed, path);
    // With such a space after its colon or dash, a map or list reads as one text.
    if (typeof value === "string" && /(^-|:)\u00a0/.test(value)) {
      const { type, properties } = shapeAt(path) ?? {};
      if (properties || type === "object" || type === "array") this.#fail(node, `${NON_BREAKING}.`);
    }
    this.#depth--;
    return value;
  }

  #readEntry(start: ParsedNode, node: ParsedNode | null, path: KeyPath): unknown {
    this.lines.set(path.join("\n"), this.#lineOf(start));
    return this.read(node, path);
  }

  #readMap(node: YAMLMap.Parsed, path: KeyPath): Record<string, unknown> {
    const own = new Map<string, unknown>();
    const merged: unknown[] = [];
    for (const { key, value } of node.items) {
      if (!isScalar(key)) {
        this.#fail(node, `a key must be plain text; if this is a value in braces, ${QUOTE_IT}.`);
      }
      const name = key.source;
      if (name.includes("\u00a0") && shapeAt(path)?.properties) this.#fail(key, `${NON_BREAKING}.`);
      if (own.has(name)) {
        const first = this.lines.get([...path, name].join("\n"));
        this.#fail(key, `${shownKey([...path, name])} is already set on line ${first}: keep one.`);
      }
      // A word without a colon, as in {rate:5} or {rate: 1,000}, is a slip and no empty key.
      const isStray = value === null && shapeAt([...path, name]) === undefined;
      if (name !== "<<") {
        own.set(name, this.#readEntry(key, isStray ? key : value, [...path, name]));
      } else {
        const sources = value && isSeq(value) ? value.items : [value];
        merged.push(...sources.map((source) => this.read(source, path)));
      }
    }
    if (!merged.every(isMap)) this.#fail(node, "<< merges maps only.");
    return Object.fromEntries([...merged.reverse().flatMap(Object.entries), ...own]);
  }
}

/** A key that takes text gets it as written: the revision 1.10 is not the number 1.1. */
function scalarValue({ value, source }: Scalar.Parsed, path: KeyPath): unknown {
  if (value === null || typeof value === "string") return value;
  const isPlain = typeof value === "number" || typeof value === "boolean";
  return isPlain && shapeAt(path)?.type !== "string" ? value : source;
}

/** Of these a plan may have any number: they cost the parser little. */
const CHEAP_TOKENS: readonly (string | null)[] = [null, "scalar", "space", "newline", "comment"];

/**
 * Stops at the first sign of a text that would take seconds and gigabytes to make a tree of. A
 * value has at most one mark of each kind, such as a comma, a dash or an opening bracket.
 */
function* tokensOf(text: string, name: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  const counts = new Map<string | null, number>();
  function fail(problem: string): never {
    throw fileError(name, lines.linePos(parser.offset).line, problem);
  }
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === "error") return;
    }
    // The stack also holds the document, and the scalar that is being read.
    if (parser.stack.length > MAX_DEPTH + 2) fail(TOO_DEEP);
    const type = CST.tokenType(lexeme);
    counts.set(type, (counts.get(type) ?? 0) + 1);
    if (counts.get(type)! > MAX_VALUES && !CHEAP_TOKENS.includes(type)) fail(TOO_MANY);
  }
  yield* parser.end();
}

/** Its contents, or its first fault. */
function parsed(text: string, name: string, lines: LineCounter): ParsedNode | null | YAMLError {
  // Its check for duplicate keys takes quadratic time.
  const composer = new Composer({ uniqueKeys: false });
  // It would make an Error of every fault, which takes seconds and most of a gigabyte.
  const report = Reflect.get(composer, "onError");
  let [errors, warnings] = [0, 0];
  Reflect.set(composer, "onError", (at: unknown, code: string, text: string, isMild?: boolean) => {
    if (isMild ? code === "TAG_RESOLVE_FAILED" && warnings++ === 0 : errors++ === 0) {
      report(at, code, text, isMild);
    }
  });
  const [first, second] = composer.compose(tokensOf(text, name, lines), true, text.length);
  const another = second && new YAMLParseError([second.range[0], 0], "MULTIPLE_DOCS", "");
  return first!.errors[0] ?? another ?? first!.warnings[0] ?? first!.contents;
}

/** Reads YAML or JSON that holds the plan's value at `root`. */
export function readDocument(text: string, name: string, root: KeyPath = []): Document {
  if (text.length > MAX_PLAN_MEGABYTES * MEGABYTE) {
    throw fileError(name, null, `is over the limit of ${MAX_PLAN_MEGABYTES} MB for a plan.`);
  }
  const reader = new Reader(name);
  const contents = parsed(text, name, reader.counter);
  const isFaulty = contents instanceof YAMLError;
  if (isFaulty || (root.length === 0 && !isMapNode(contents))) throwIfPasted(text, name);
  if (isFaulty) {
    const hint = text[contents.pos[0] - 1] === "$"
      ? "inside brackets, ${NAME} needs quotes"
      : SYNTAX_HINTS[contents.code] ?? "check the indentation, quotes and brackets";
    const { line } = reader.counter.linePos(contents.pos[0]);
    throw fileError(name, line, `is not valid YAML or JSON: ${hint}.`);
  }
  return {
    value: reader.read(contents, root),
    lineOf: (path: KeyPath): number | undefined => reader.lines.get(path.join("\n")),
  };
}
