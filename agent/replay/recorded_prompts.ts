import { sumOf } from "../../shared/collections.ts";
import { type Member, membersOf } from "../../shared/content/json_members.ts";
import { type MediaFacts, withoutBase64 } from "../../shared/content/media.ts";
import type { Row } from "../../shared/content/rows.ts";
import { secretsOf } from "../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Calibration, PromptSample, RowOutcome } from "../../shared/protocol/preparation.ts";
import { redact } from "../../shared/text.ts";
import { APIS } from "../api/registry.ts";
import type { RecordedBody } from "../api/target.ts";
import type { Prompt, PromptContext, RowOptions } from "../prompts/prompt_source.ts";
import type { SessionPrompts, SessionSource } from "../prompts/session_prompts.ts";
import { excerptOf } from "../tokens/excerpt.ts";
import { PieceCounter } from "../tokens/piece_counter.ts";
import { runAtOnce, TimeSlicer } from "../tokens/time_slicer.ts";
import { RowLedger } from "../workloads/dataset/row_ledger.ts";
import { RowStore } from "../workloads/dataset/row_store.ts";
import { edited, planEdits } from "./edits.ts";
import { piecesOf, RecordedWriter } from "./recorded_body.ts";
import { RecordedSession } from "./recorded_session.ts";

/** A recorded body is never fitted to a length, so there is nothing to learn of a server's counts. */
export const NO_CALIBRATION: Calibration = {
  basis: "estimate",
  mismatch: false,
  tokenizeCalls: 0,
  probeCompletions: 0,
  warnings: [],
  details: null,
};

/** What bounds the reply to a body without an output limit. */
const UNLIMITED_TOKENS = 2 ** 18;
const decoder = new TextDecoder();

class RecordedPrompt implements Prompt {
  readonly exact = false;
  readonly truncated = false;
  readonly turn = null;
  /** Its length is only guessed, so that no difference from the server's count is a finding. */
  readonly line = null;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly session: string | null;
  readonly inputs: number | undefined;
  readonly media: readonly MediaFacts[] | undefined;
  turnNumber: number | undefined = undefined;

  constructor(
    readonly recorded: RecordedBody,
    readonly maxBytes: number,
    readonly reused: boolean,
    /** The same without its base64, if it has any. */
    readonly short?: RecordedPrompt,
  ) {
    this.inputTokens = recorded.inputTokens;
    this.outputTokens = recorded.limit ?? UNLIMITED_TOKENS;
    this.session = recorded.session;
    this.inputs = APIS[recorded.api].pooling && recorded.parts;
    this.media = recorded.media;
  }

  brief(): RecordedPrompt {
    return this.short ?? this;
  }

  write(): number {
    throw new Error("A recorded body is written whole, by a RecordedWriter.");
  }
}

interface HeldBody {
  readonly line: number;
  readonly rest: RecordedPrompt;
}

function numbersAmong(members: readonly Member[]): Record<string, number> {
  return Object.fromEntries(
    members.filter(({ value }) => /^\d/.test(value)).map((
      { name, value },
    ) => [name, Number(value)]),
  );
}

function heldBody({ line, prompt, recorded }: Row, plan: Plan): HeldBody {
  const { api } = recorded!;
  const given = membersOf(prompt as string);
  const members = edited(given, planEdits(plan, api, given));
  const mostItems = APIS[api].pooling?.mostItems(numbersAmong(members));
  function promptOf(members: readonly Member[], short?: RecordedPrompt): RecordedPrompt {
    const pieces = piecesOf(members);
    const maxBytes = sumOf(pieces, ({ bytes }) => bytes.length + 1);
    return new RecordedPrompt({ ...recorded!, pieces, mostItems }, maxBytes, false, short);
  }
  const short = recorded!.media &&
    promptOf(members.map((member) => ({ ...member, text: withoutBase64(member.text) })));
  return { line, rest: promptOf(members, short) };
}

function rowOf({ line, rest }: HeldBody): Row {
  const { pieces, mostItems: _mostItems, ...recorded } = rest.recorded;
  const prompt = `{${pieces.map(({ bytes }) => decoder.decode(bytes)).join(",")}}`;
  return { line, prompt, recorded };
}

/** One agent's part of a log of requests. */
export class RecordedPrompts implements SessionSource {
  readonly #context: PromptContext;
  readonly #store = new RowStore<HeldBody>();
  /** Where the prompts of sessions are in the log. */
  readonly #lines = new WeakMap<Prompt, number>();
  readonly #slicer: TimeSlicer;
  readonly #counter: PieceCounter | null;

  constructor(context: PromptContext) {
    this.#context = context;
    this.#slicer = new TimeSlicer(context.signal);
    this.#counter = context.tokenizer && new PieceCounter(context.tokenizer);
  }

  take(): Prompt | null {
    const isAgain = this.#store.unused === 0;
    const prompt = this.#store.next()?.rest ?? null;
    return prompt && isAgain
      ? new RecordedPrompt(prompt.recorded, prompt.maxBytes, true, prompt.short)
      : prompt;
  }

  generate(): null {
    return null;
  }

  spare(): number | null {
    return this.#store.spare;
  }

  adoptConversations(): void {}

  dropConversations(): void {}

  addRows(rows: readonly Row[], { copies }: RowOptions): Promise<RowOutcome> {
    const ledger = new RowLedger();
    for (const body of this.#prepare(rows)) {
      if (copies) this.#store.addCopy(body);
      if (copies || this.#store.add(body)) ledger.counts.kept++;
      else {
        ledger.counts.dropped++;
        ledger.warnOfFullMemory(body.line);
      }
    }
    return Promise.resolve(this.#outcome(ledger));
  }

  returnRows(count: number): Promise<Row[]> {
    return this.#slicer.map(this.#store.removeUnused(count), rowOf);
  }

  prepareRows(rows: readonly Row[]): Promise<{ prompts: Prompt[]; outcome: RowOutcome }> {
    const ledger = new RowLedger();
    ledger.counts.kept = rows.length;
    const prompts = this.#prepare(rows).map(({ rest }) => rest);
    return Promise.resolve({ prompts, outcome: this.#outcome(ledger) });
  }

  samples(count: number): Promise<PromptSample[]> {
    return this.#slicer.map(this.#store.rows.slice(0, count), (body) => this.#sample(body));
  }

  readonly sessions: SessionPrompts = {
    open: (session, { name, pass }) => {
      const bodies = new RecordedSession(session, name);
      const prompt = (call: number): Prompt => {
        const { line, rest } = heldBody(bodies.row(call), this.#context.plan);
        const sent = new RecordedPrompt(rest.recorded, rest.maxBytes, pass > 0, rest.short);
        sent.turnNumber = call + 1;
        this.#lines.set(sent, line);
        return sent;
      };
      return Promise.resolve({ prompt, replied(): void {} });
    },
  };

  readonly sampleOf = (prompt: Prompt): Promise<PromptSample> =>
    Promise.resolve(
      this.#sample({ line: this.#lines.get(prompt)!, rest: prompt as RecordedPrompt }),
    );

  countOutput(text: string): number | null {
    return this.#counter && runAtOnce(this.#counter.count(text));
  }

  #sample({ line, rest: prompt }: HeldBody): PromptSample {
    const { plan, server } = this.#context;
    const { api, limit } = prompt.recorded;
    const writer = new RecordedWriter(
      { ...plan, api: { ...plan.api, type: api } },
      { ...server, ...server.shapes?.[api] },
    );
    const bytesOf = (prompt: RecordedPrompt): Uint8Array =>
      writer.toBytes({ prompt, adapter: null, onReply(): void {} });
    return {
      excerpt: excerptOf(redact(decoder.decode(bytesOf(prompt.brief())), secretsOf(plan))),
      inputTokens: prompt.inputTokens,
      outputTokens: limit ?? 0,
      serverTokens: null,
      truncated: false,
      recorded: { line, api, bytes: bytesOf(prompt).length },
    };
  }

  /** In one go, so that calls end in their order. It costs less than parsing the call did. */
  #prepare(rows: readonly Row[]): HeldBody[] {
    return rows.map((row) => heldBody(row, this.#context.plan));
  }

  #outcome({ counts, warnings }: RowLedger): RowOutcome {
    return { counts, warnings, ...this.#store.holding };
  }
}
