import { systemClock } from "../../shared/clock.ts";
import { InputError } from "../../shared/errors.ts";
import { printable, redact } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import type { FleetEvent } from "./record.ts";
import { aboutWorkloads } from "./workload_state.ts";

interface Warned extends Warning {
  /** Those of a mix that it was given for. */
  readonly workloads: Set<string | undefined>;
}

const MAX_WARNINGS_PER_CODE = 5;
const MAX_EVENTS = 5000;
const MAX_MARKS = 1000;

/** A run's warnings and events, bounded in number and without secrets. */
export class Notices {
  readonly #secrets: readonly string[];
  readonly #warnings: Warned[] = [];
  /** With times on the coordinator's clock, since time 0 may not be known yet. */
  readonly #events: FleetEvent[] = [];
  #marks = 0;

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets;
  }

  warn(workload: string | undefined, warnings: readonly Warning[]): void {
    for (const { code, message: text } of warnings) {
      const message = redact(text, this.#secrets);
      const alike = this.#warnings.filter((warning) => warning.code === code);
      const own = alike.filter(({ workloads }) => workloads.has(workload));
      if (own.length >= MAX_WARNINGS_PER_CODE) continue;
      const same = alike.find((warning) => warning.message === message);
      if (same) same.workloads.add(workload);
      else this.#warnings.push({ code, message, workloads: new Set([workload]) });
    }
  }

  event(type: string, message: string, agent: string | null): void {
    if (this.#events.length >= MAX_EVENTS) return;
    this.#events.push({
      time: systemClock.now(),
      type,
      agent,
      message: redact(message, this.#secrets),
    });
  }

  /** Returns its time on the coordinator's clock. */
  mark(text: string): number {
    if (++this.#marks > MAX_MARKS) throw new InputError(`A run takes at most ${MAX_MARKS} marks.`);
    const [now, label] = [systemClock.now(), printable(redact(text, this.#secrets))];
    this.#events.push({ time: now, type: "mark", agent: null, message: `Marked: ${label}`, label });
    return now;
  }

  /** Their times count seconds from `zero`. */
  events(zero: number): FleetEvent[] {
    return this.#events.map((event) => ({ ...event, time: (event.time - zero) / 1000 }));
  }

  /** What is true of every workload needs no names. */
  warnings(workloadCount: number): Warning[] {
    return this.#warnings.map(({ code, message, workloads }) => {
      const names = [...workloads].filter((name) => name !== undefined);
      const isOfAll = workloads.has(undefined) || names.length === workloadCount;
      return { code, message: isOfAll ? message : aboutWorkloads(names, message) };
    });
  }
}
