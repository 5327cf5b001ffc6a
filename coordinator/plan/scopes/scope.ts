import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { WarningCode } from "../../../shared/warning.ts";

/** What only the run knows: where its agents come from, and what its dataset holds. */
export interface Venue {
  readonly isLocal: boolean;
  /** No number of agents is waited for. */
  readonly takesAll: boolean;
  readonly rowsHaveOutputs?: boolean;
  readonly rowsHaveQueries?: boolean;
}

/** A plan before defaults were filled in and placeholders dropped. */
export interface Written {
  readonly value: unknown;
  /** It is a config that inference-perf saved, with values that its user never chose. */
  readonly isSaved: boolean;
  /** It came over HTTP. */
  readonly isSubmitted: boolean;
  /** The flag that set a key, if one did. */
  readonly flagAt?: (path: KeyPath) => string | undefined;
}

/** One key as it was written, in the plan and the fleet around it. */
export interface Setting extends Plan, Venue, Omit<Written, "value"> {
  readonly path: KeyPath;
  readonly value: unknown;
  /** What was written at a path. */
  written(...path: KeyPath): unknown;
}

/** Says where some keys apply. Set anywhere else, they draw a warning. */
export interface Scope {
  /** Dotted names, in which `*` stands for any index or name. */
  readonly keys: readonly string[];
  /** Opens the warning, where only this part of the value is without effect. */
  readonly part?: string;
  /** For the warning and the reference. It follows "has no effect: ". */
  readonly rule: string;
  applies(setting: Setting): boolean;
  /** Whether a value other than the key's default is also one that nobody meant anything by. */
  asksNothing?(setting: Setting): boolean;
  /** The key's default, where it is written out, asks for something too. */
  readonly defaultAsks?: true;
  /** The warning's code, if not `key_ignored`. */
  readonly code?: WarningCode;
}

export function nowhere(): boolean {
  return false;
}

/** What was written beside the key, under another name. */
export function beside({ path, written }: Setting, name: string): unknown {
  return written(...path.slice(0, -1), name);
}
