// What a batch had done when it was cut, from its journal and its file.
import { existsSync } from "node:fs";
import { entryOf, sumOf, tabulate } from "../../shared/collections.ts";
import { apportion } from "../../shared/load/apportion.ts";
import { EXEMPLAR_KINDS, Ranking } from "../../shared/metrics/exemplars.ts";
import type { RequestCounts } from "../../shared/metrics/request_counts.ts";
import { type Span, type Tally, widen } from "../../shared/metrics/tally.ts";
import { type RowCounts, UNUSABLE_ROW } from "../../shared/protocol/preparation.ts";
import { fileError } from "../io/files.ts";
import { AGENT_DISTRIBUTIONS } from "../results/agent_books.ts";
import { Cells } from "../results/cells.ts";
import type { RunRecord, SentExemplar, StageRecord } from "../results/record.ts";
import { Timeline } from "../results/timeline.ts";
import type { BatchResults, BatchSnapshot, Entry } from "./journal.ts";
import { wholeLines } from "./lines.ts";

/** The rows that have ended. */
export interface EndedRows {
  /** The file starts with this many in order, which take up `bytes`. */
  readonly written: number;
  readonly bytes: number;
  /** The lines of the others, by index. */
  readonly waiting: ReadonlyMap<number, string>;
  /** How many of them all were cut to fit, and how many could not be sent. */
  readonly truncated: number;
  readonly unusable: number;
}

interface Line {
  readonly index: number;
  readonly truncated?: unknown;
  readonly error?: unknown;
}

export async function endedRows(path: string, entries: readonly Entry[]): Promise<EndedRows> {
  const waiting = new Map(
    entries.flatMap((it) => it.kind === "batch" ? it.waiting : "lines" in it ? it.lines : []),
  );
  let [written, bytes, number, last] = [0, 0, 0, -1];
  const counts = { truncated: 0, unusable: 0 };
  function count({ truncated, error }: Line): void {
    if (truncated) counts.truncated++;
    if (String(error).startsWith(`${UNUSABLE_ROW}:`)) counts.unusable++;
  }
  for await (const { text, end } of existsSync(path) ? wholeLines(path) : []) {
    const line = parsed(text);
    number++;
    if (line === null || line.index <= last) {
      const problem = "is not the batch's next row as it was written. Put the file back as it was.";
      throw fileError(path, number, problem);
    }
    last = line.index;
    if (line.index > written) waiting.set(line.index, text);
    else {
      [written, bytes] = [written + 1, end];
      count(line);
    }
  }
  const later = new Map([...waiting].filter(([index]) => index >= written));
  for (const text of later.values()) count(parsed(text)!);
  return { written, bytes, waiting: later, ...counts };
}

export function rowCount({ written, waiting }: EndedRows): number {
  return written + waiting.size;
}

function parsed(text: string): Line | null {
  try {
    const line = JSON.parse(text);
    return Number.isInteger(line.index) ? line : null;
  } catch {
    return null;
  }
}

/**
 * Rows are counted when they go to an agent. Unfinished ones will go again, so they are taken off
 * the counts.
 */
export function countsOfEnded(dealt: RowCounts, rows: EndedRows): RowCounts {
  const { truncated, unusable } = rows;
  const kept = rowCount(rows) - unusable;
  const [filtered = 0] = apportion(unusable, [dealt.filtered, dealt.dropped]);
  const checks = tabulate(
    ["verified", "mismatched", "missed"] as const,
    (name) => Math.min(dealt[name], kept),
  );
  return { ...dealt, ...checks, kept, truncated, filtered, dropped: unusable - filtered };
}

/** A row that was under way is sent again, and is counted then. */
function endedOnly({ counters }: Tally): RequestCounts {
  const { succeeded, failed } = counters;
  const cuts = { cancelled: 0, cut_by_stop: 0, cut_by_leaving: 0, cut_by_outage: 0 };
  Object.assign(counters, cuts, { started: succeeded + failed + counters.out_of_sockets });
  return { planned: succeeded + failed, succeeded, failed, cancelled: 0, unsent: 0, lost: 0 };
}

function cutStage(stage: StageRecord, results: readonly BatchResults[]): StageRecord {
  const exemplars = tabulate(EXEMPLAR_KINDS, (kind) => new Ranking<SentExemplar>(kind));
  const errorSpans = new Map<string, Span>(stage.errorSpans);
  for (const kind of EXEMPLAR_KINDS) {
    stage.exemplars?.[kind].forEach((one) => exemplars[kind].add(one));
  }
  for (const { agent: { id, region }, delta } of results) {
    for (const { group, tally } of delta.tallies) {
      stage.cells.add({ ...group, region }, tally);
      for (const { label } of tally.failures) {
        const span = entryOf(errorSpans, label, () => ({ first: Infinity, last: -Infinity }));
        widen(span, delta.second, delta.second + 1);
      }
    }
    for (const kind of EXEMPLAR_KINDS) {
      delta.exemplars?.[kind]?.forEach((one) => exemplars[kind].add({ agent: id, region, ...one }));
    }
  }
  for (const { tally } of stage.cells.stored().cells) endedOnly(tally);
  const cells = Cells.from(stage.cells.stored());
  const tally = cells.select();
  const regions = [...stage.regions].map(([region, part]) => {
    const tally = cells.select({ region });
    return [region, { ...part, tally, requests: endedOnly(tally) }] as const;
  });
  return {
    ...stage,
    cells,
    tally,
    requests: endedOnly(tally),
    regions: new Map(regions),
    end: Math.max(stage.start, tally.spans.requests.last / 1000),
    stopped: false,
    undrained: true,
    exemplars: tabulate(EXEMPLAR_KINDS, (kind) => exemplars[kind].items),
    errorSpans,
  };
}

/** The run up to the last rows that ended, with its cut stage closed there. Null if none had. */
export function cutBatch(entries: readonly Entry[], ended: EndedRows): RunRecord | null {
  const snapshot = entries.find((entry): entry is BatchSnapshot => entry.kind === "batch");
  if (snapshot === undefined) return null;
  const { record, recent } = snapshot;
  const results = entries.filter((entry) => entry.kind === "results");
  const stage = cutStage(record.stages.at(-1)!, results);
  const stages = [...record.stages.slice(0, -1), ...stage.requests.planned > 0 ? [stage] : []];
  const tail = new Timeline(0);
  for (const { agent, delta } of [...recent, ...results]) {
    tail.add(agent, stage.index, null, delta);
  }
  const timeline = [...record.timeline];
  timeline.push(
    ...tail.points(Infinity).filter(({ time }) => time > (timeline.at(-1)?.time ?? -1)),
  );
  const byAgent = Map.groupBy(results, ({ agent }) => agent.id);
  const agents = record.agents.map((agent) => {
    for (const { tally } of byAgent.get(agent.id)?.flatMap(({ delta }) => delta.tallies) ?? []) {
      agent.tally.add(tally, AGENT_DISTRIBUTIONS);
    }
    return { ...agent, requests: endedOnly(agent.tally), inFlight: 0 };
  });
  const { counts = record.dataset!.rows, redealt = record.batch!.redealt } = results.at(-1) ?? {};
  const rows = sumOf(stages, ({ requests }) => requests.planned);
  return stages.length === 0 ? null : {
    ...record,
    stages,
    agents,
    timeline,
    dataset: { ...record.dataset!, rows: countsOfEnded(counts, ended) },
    batch: { ...record.batch!, rows, redealt },
  };
}
