import type { Tokenizer } from "../../shared/content/tokenizer.ts";
import { type Outcome, type RequestRecord, SimulatorLog } from "./log.ts";
import { Totals } from "./metrics.ts";
import { type CountHook, Model } from "./model.ts";
import { PrefixCache } from "./prefix_cache.ts";
import { Slots, WorkClock } from "./scheduler.ts";
import { parseSettings, type Settings, type SettingsInput } from "./settings.ts";

/** The settings that can differ from one request to the next. */
type RequestOverrides = Pick<
  SettingsInput,
  | "fault"
  | "ttftMs"
  | "tokenGapMs"
  | "tokensPerChunk"
  | "eosAfterTokens"
  | "reasoningTokens"
  | "usage"
>;

export interface Hooks {
  /** Called once a valid request's prompt is counted. */
  onRequest?: (record: RequestRecord) => RequestOverrides | undefined | void;
  /** Called when a request ends, also with the log off. */
  onFinish?: (record: RequestRecord) => void;
  /** Applies to tokenize routes and prompts alike. */
  countTokens?: CountHook;
}

/** Nominal sequences that fill the KV cache when no capacity is set. */
const DEFAULT_CACHE_SEQUENCES = 256;

/** The state that all routes of one simulator share. */
export class Engine {
  readonly model: Model;
  readonly log = new SimulatorLog();
  readonly totals = new Totals();
  readonly clock = new WorkClock();
  readonly prefixCache = new PrefixCache();
  readonly slots = new Slots(() => this.settings.capacity);

  constructor(public settings: Settings, tokenizer: Tokenizer, readonly hooks: Hooks) {
    this.model = new Model(tokenizer, () => this.settings, hooks.countTokens);
  }

  get modelNames(): string[] {
    return [this.settings.model, ...this.settings.adapters];
  }

  get kvCacheUsage(): number {
    const { capacity, maxModelLen } = this.settings;
    const size = (capacity ?? DEFAULT_CACHE_SEQUENCES) * maxModelLen;
    return Math.min(1, this.totals.heldTokens / size);
  }

  finish(record: RequestRecord, outcome: Outcome): void {
    this.log.end(record, outcome);
    if (!record.isPreflight) this.hooks.onFinish?.(record);
  }

  configure(changes: SettingsInput): void {
    this.settings = parseSettings({ ...this.settings, ...changes, dialect: this.settings.dialect });
    this.slots.admit(this.clock.now());
  }
}
