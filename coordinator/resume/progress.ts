// Notes a run's progress in its journal.
import { shownUrl } from "../../shared/plan/values/server_url.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import type { RunState } from "../results/run_state.ts";
import type { BatchLine, BatchSnapshot, Journal, Place, Savepoint } from "./journal.ts";

/** The timeline's last seconds are still filling, so a snapshot holds them as their deltas. */
const OPEN_SECONDS = 2;

export class Progress {
  readonly #journal: Journal;
  readonly #state: RunState;
  #saved = 0;
  #recent: BatchSnapshot["recent"][number][] = [];
  #knownAgents = new Set<string>();

  constructor(journal: Journal, state: RunState) {
    this.#journal = journal;
    this.#state = state;
  }

  /** Call when a stage has ended. */
  noteStages(places: readonly Place[]): void {
    const whole: Savepoint = { kind: "stages", ...this.#state.finished(), places };
    const stages = whole.stages.slice(this.#saved);
    if (stages.length === 0) return;
    this.#saved = whole.stages.length;
    const from = Math.floor(stages[0]!.start);
    const timeline = whole.timeline.filter(({ time }) => time >= from);
    this.#journal.add({ ...whole, stages, timeline }, () => whole);
  }

  /** Call once the state has the delta. `waiting` gives all lines not yet in the file. */
  noteBatch(
    { id, region }: { id: string; region: string },
    { bodies: _bodies, ...given }: Delta,
    lines: readonly BatchLine[],
    waiting: () => BatchLine[],
  ): void {
    const [agent, delta] = [{ id, region }, { ...given, records: [], results: [] }];
    const open = delta.second - OPEN_SECONDS;
    if (this.#recent[0] && this.#recent[0].delta.second < open) {
      this.#recent = this.#recent.filter(({ delta }) => delta.second >= open);
    }
    this.#recent.push({ agent, delta });
    const snapshot = (): BatchSnapshot => {
      const record = this.#state.record();
      this.#knownAgents = new Set(record.agents.map(({ id }) => id));
      const from = this.#recent.reduce((least, it) => Math.min(least, it.delta.second), Infinity);
      const earlier = record.timeline.filter(({ stage }) => stage < record.stages.length - 1);
      const timeline = [...earlier, ...this.#state.timeline.points(from)];
      const servers = record.servers.map((it) => ({ ...it, baseUrl: shownUrl(it.baseUrl) }));
      const recent = this.#recent;
      return {
        kind: "batch",
        record: { ...record, servers, timeline },
        recent,
        waiting: waiting(),
      };
    };
    if (!this.#knownAgents.has(id)) return this.#journal.replace(snapshot());
    const { dataset, batch } = this.#state.findings;
    const totals = { counts: dataset!.rows, redealt: batch!.redealt };
    this.#journal.add({ kind: "results", agent, delta, lines, ...totals }, snapshot);
  }
}
