import { z } from "zod";
import type { Asset } from "../../shared/content/media.ts";
import type { Tokenizer } from "../../shared/content/tokenizer.ts";
import { type Trace, traceOfColumns } from "../../shared/content/trace.ts";
import { InputError, messageOf } from "../../shared/errors.ts";
import { runsSessions } from "../../shared/plan/load_section.ts";
import { sendsRecorded } from "../../shared/plan/replay_rules.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { conversationCount } from "../../shared/plan/traits.ts";
import { CALLS, type Method, type Params, type Result } from "../../shared/protocol/calls.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import type { TimestampChoice, Timestamps } from "../../shared/protocol/timestamps.ts";
import { clip, redact } from "../../shared/text.ts";
import { StageSessions } from "../sessions/stage_sessions.ts";
import type { SessionSource } from "../prompts/session_prompts.ts";
import type { CaptureOptions, ServerCounter, Target } from "../api/target.ts";
import { Endpoints } from "../failover/endpoints.ts";
import { clocksFor } from "../clocks/clocks.ts";
import type { PreparedLoad } from "../load/stage_context.ts";
import { Recorders } from "../measure/recorders.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import { rehearse } from "../rehearsal/rehearse.ts";
import { NO_CALIBRATION, RecordedPrompts } from "../replay/recorded_prompts.ts";
import { calibrate } from "../workloads/calibrate.ts";
import { createPromptSource } from "../workloads/create_source.ts";
import { collectGarbage } from "../../shared/process/garbage.ts";
import type { Job, Lane } from "./lane.ts";
import type { TextStore } from "./text_store.ts";

type Answers = {
  [Name in Method]: (
    params: Params<Name>,
    body: Uint8Array,
  ) => Promise<Result<Name>> | Result<Name>;
};

interface Prepared extends PreparedLoad {
  readonly prompts: SessionSource;
  readonly sessions: StageSessions;
  readonly target: Target;
  readonly timestamps: Timestamps;
}

const LONGEST_ERROR = 2000;
/** The real connections are open by then, and must not grow stale. */
const LONGEST_REHEARSAL_MS = 750;

function required<Value>(value: Value | null, call: Method): Value {
  if (value === null) throw new Error(`the coordinator skipped the call ${call}`);
  return value;
}

function captureOptionsFor(plan: Plan): CaptureOptions {
  return {
    keepText: plan.load.type === "batch" || conversationCount(plan) > 0 || runsSessions(plan.load),
    capture: plan.report.request_lifecycle.per_request || plan.load.circuit_breakers.length > 0,
  };
}

/** Prepares an agent for one workload of a run, a call at a time. */
export class RunJob implements Job {
  load: Prepared | null = null;

  readonly #lane: Lane;
  readonly #texts: TextStore;
  readonly #allowTargets: readonly string[];
  readonly #ended = new AbortController();
  #configured: Endpoints | null = null;
  #ownChoice: Promise<TimestampChoice> | undefined;
  #tokenizer: Tokenizer | null = null;
  #corpus: string | null = null;
  #trace: Trace | null = null;
  #media: Asset[] = [];

  constructor(lane: Lane, texts: TextStore, allowTargets: readonly string[]) {
    this.#lane = lane;
    this.#texts = texts;
    this.#allowTargets = allowTargets;
  }

  async answer(method: string, params: unknown, body: Uint8Array): Promise<unknown> {
    try {
      if (!Object.hasOwn(CALLS, method)) throw new Error(`unknown call ${method}`);
      const parsed = CALLS[method as Method].params.safeParse(params);
      if (!parsed.success) throw new Error(`malformed ${method}: ${z.prettifyError(parsed.error)}`);
      return await this.#answers[method as Method](parsed.data as never, body);
    } catch (error) {
      const secrets = this.#configured?.secrets ?? [];
      const message = clip(redact(messageOf(error), secrets), LONGEST_ERROR);
      throw error instanceof InputError ? new InputError(message) : new Error(message);
    }
  }

  close(): void {
    this.#ended.abort();
    this.load?.target.close();
    this.#configured?.close();
  }

  readonly #answers: Answers = {
    configure: (params) => {
      this.#configured = new Endpoints(
        params,
        this.#allowTargets,
        this.#ended.signal,
        (notice) => this.#lane.send(notice),
      );
      return null;
    },
    probe: (params) => this.#endpoints.probe(params),
    serving: (params) => this.#endpoints.serving(params),
    round_trips: (params) => this.#endpoints.roundTrips(params),
    expect_texts: (hashes) => this.#texts.expect(hashes),
    put_text: ({ gzip }, body) => this.#texts.put(body, gzip).then(() => null),
    load: (hashes) => this.#lane.whileAway(() => this.#loadTexts(hashes)),
    calibrate: ({ side, server, toolUse, tokenizeConcurrency: concurrency }) => {
      if (sendsRecorded(this.#endpoints.home.plan)) return NO_CALIBRATION;
      const counter = this.#endpoints.counterAt(side, server, concurrency);
      return calibrate({ ...this.#context(server, counter), toolUse });
    },
    ready: (params) => this.#getReady(params),
    adopt_conversations: ({ ids, fresh }) => {
      this.#prepared.prompts.adoptConversations(ids, fresh);
      this.#lane.stages.refill();
      return null;
    },
    drop_conversations: (ids) => {
      this.#prepared.prompts.dropConversations(ids);
      return null;
    },
    add_rows: async ({ rows, ...options }) => {
      const outcome = await this.#prepared.prompts.addRows(rows, options);
      this.#lane.stages.refill();
      return outcome;
    },
    return_rows: (count) => this.#prepared.prompts.returnRows(count),
    samples: (count) => this.#prepared.prompts.samples(count),
    pin_sessions: (params) => this.#prepared.sessions.pin(params).then(() => null),
    session_samples: (dealt) => {
      const { sessions, sampleOf } = this.#prepared.prompts;
      return Promise.all(
        dealt.map(async ({ key, session }) =>
          sampleOf!((await sessions!.open(session, { stage: 0, ...key })).prompt(0))
        ),
      );
    },
    connect_ahead: (count) => this.#prepareStage(count).then(() => null),
    batch_rows: async (rows) => {
      const { prompts, outcome } = await this.#prepared.prompts.prepareRows(
        rows.map(({ row }) => row),
      );
      this.#lane.stages.latest?.addBatch(
        rows.map(({ index }, at) => ({ index, prompt: prompts[at]! })),
      );
      return outcome;
    },
    pin_rows: async ({ stage, floor, rows }) => {
      const { prompts, outcome } = await this.#prepared.prompts.prepareRows(
        rows.flatMap(({ row }) => typeof row === "string" ? [] : row),
      );
      const prepared = prompts.map((prompt) => typeof prompt === "string" ? "empty" : prompt)
        .values();
      const pinned = rows.map(({ index, row }) => (
        { index, pinned: typeof row === "string" ? row : prepared.next().value! }
      ));
      await this.#lane.stages.pin(stage, pinned, floor);
      const message = prompts.find((prompt) => typeof prompt === "string");
      if (message !== undefined) outcome.warnings.push({ code: "row_left_out", message });
      return outcome;
    },
  };

  get #endpoints(): Endpoints {
    return required(this.#configured, "configure");
  }

  get #prepared(): Prepared {
    return required(this.load, "ready");
  }

  async #loadTexts(
    { tokenizer, corpus, trace, media = [] }: Params<"load">,
  ): Promise<Result<"load">> {
    const texts = this.#texts;
    this.#corpus = corpus && texts.get(corpus);
    this.#trace = trace &&
      traceOfColumns((column) => texts.buffer(trace.columns[column]), trace.blockTokens);
    this.#media = media.map(({ hash, ...asset }) => ({ ...asset, base64: texts.get(hash) }));
    this.#tokenizer = null;
    if (tokenizer === null) return null;
    const loaded = await texts.tokenizer(tokenizer);
    this.#tokenizer = loaded.tokenizer;
    return { fingerprint: loaded.fingerprint, maxLength: loaded.tokenizer.modelMaxLength };
  }

  #context(server: ServerInfo, counter: ServerCounter): PromptContext {
    const { signal } = this.#ended;
    return {
      plan: this.#endpoints.home.plan,
      workload: this.#lane.workload,
      server,
      counter,
      tokenizer: this.#tokenizer,
      corpus: this.#corpus,
      trace: this.#trace,
      media: this.#media,
      signal,
    };
  }

  async #getReady(params: Params<"ready">): Promise<Result<"ready">> {
    const endpoints = this.#endpoints;
    const { plan } = endpoints.home;
    await endpoints.reach(params);
    const context = this.#context(params.server, endpoints.counter(params));
    const prompts: SessionSource = sendsRecorded(plan)
      ? new RecordedPrompts(context)
      : await createPromptSource(context, params.calibration);
    const choice = await this.#chooseTimestamps();
    const { timestamps } = choice;
    const { pacingClock, lagClock } = clocksFor(timestamps);
    this.#ended.signal.throwIfAborted();
    const recorders = new Recorders({
      plan,
      secrets: endpoints.secrets,
      clock: lagClock,
      countOutput: (text) => prompts.countOutput(text),
      openRequests: () => target.openRequests(),
      send: (message) => this.#lane.send(message),
    });
    const target: Target = endpoints.open(params, {
      ...captureOptionsFor(plan),
      timestamps,
      onConnect: (connectMs, tlsMs) => recorders.connected(connectMs, tlsMs),
    });
    this.load?.target.close();
    const sessions = new StageSessions(prompts.sessions);
    this.load = {
      plan,
      trace: this.#trace,
      prompts,
      sessions,
      target,
      recorders,
      pacingClock,
      timestamps,
    };
    return { transport: target.transport, ...choice, warnings: await target.findAddresses() };
  }

  /**
   * All workloads of an agent use the same kind of timestamps, because the kernel poller's loop
   * would delay the replies that are timed without it.
   */
  async #chooseTimestamps(): Promise<TimestampChoice> {
    const jobs = this.#lane.jobs.filter((job) => job instanceof RunJob);
    const choices = await Promise.all(
      jobs.map((job) => job.#ownChoice ??= job.#endpoints.chooseTimestamps()),
    );
    return choices.find(({ timestamps }) => timestamps === "user") ?? choices[0]!;
  }

  /** Does now what would otherwise pause the stage's first seconds for tens of milliseconds. */
  async #prepareStage(connections: number): Promise<void> {
    const { plan, target, timestamps } = this.#prepared;
    const { signal } = this.#ended;
    await target.connectAhead(connections, signal);
    // A full collection while no request is open discards the optimised code for requests, so it
    // comes before the rehearsal.
    collectGarbage("major");
    if (target.transport === "socket") {
      await rehearse(
        connections,
        { ...captureOptionsFor(plan), timestamps },
        signal,
        LONGEST_REHEARSAL_MS,
      );
    }
    collectGarbage("minor");
  }
}
