import { printable } from "../../shared/text.ts";
import { materialLimits } from "../judge/causes/client_limits.ts";
import type { RunRecord } from "../results/record.ts";
import { fit, labelled, paint, type Screen } from "./layout.ts";
import { type Status, statusOf } from "./status.ts";
import { resumedAt } from "./troubles.ts";

/** `process.stderr` is one. */
export interface Output {
  write(text: string): unknown;
  readonly isTTY?: boolean;
  readonly columns?: number;
}

export interface Progress {
  update(record: RunRecord): void;
  /** Clears the live block. Later updates are ignored. */
  close(): void;
}

/** Shows a status, under lines that stay. */
type Display = (lasting: readonly string[], status: Status | null) => void;

const PLAIN_INTERVAL_MS = 5000;
const BAR_WIDTH = 20;
const TROUBLE_LINES = 3;

export function screenOf(output: Output): Screen {
  return { columns: output.columns || 80, color: output.isTTY === true && !Deno.noColor };
}

function bar(done: number): string {
  const filled = Math.round(Math.min(1, done) * BAR_WIDTH);
  return "█".repeat(filled) + "░".repeat(BAR_WIDTH - filled);
}

function blockOf(status: Status, screen: Screen): string[] {
  const { title, done, remaining, runRemaining, troubles, details } = status;
  // A line that filled the last column would wrap on some terminals and spoil the redrawing.
  const width = screen.columns - 1;
  const times = [remaining, runRemaining].filter(Boolean).join(", ");
  const roomy = done !== null && title.length + BAR_WIDTH + times.length + 4 <= width;
  const heading = [title, roomy ? bar(done) : null, times].filter(Boolean).join("  ");
  return [
    ...troubles.flatMap(({ tone, message }) =>
      labelled({ ...screen, columns: width }, "Trouble: ", message, tone).slice(0, TROUBLE_LINES)
    ),
    paint(screen, "bold", fit(heading, width)),
    ...details.map((parts) => fit(`  ${parts.join(", ")}`, width)),
  ];
}

function terminated(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join("");
}

function liveDisplay(output: Output): Display {
  let height = 0;
  return (lasting: readonly string[], status: Status | null): void => {
    const block = status === null ? [] : blockOf(status, screenOf(output));
    const erase = height === 0 ? "" : `\r\x1b[${height}A\x1b[J`;
    height = block.length;
    const text = erase + terminated([...lasting, ...block]);
    if (text !== "") output.write(text);
  };
}

function plainDisplay(output: Output, now: () => number): Display {
  let last: { status: Status; at: number } | null = null;
  function isDue(status: Status): boolean {
    if (last === null || status.phase !== last.status.phase) return true;
    return status !== last.status && now() - last.at >= PLAIN_INTERVAL_MS;
  }
  return (lasting: readonly string[], status: Status | null): void => {
    const lines = [...lasting];
    if (status !== null && isDue(status)) {
      last = { status, at: now() };
      const parts = [status.title, status.remaining, status.runRemaining, ...status.details.flat()];
      const troubles = status.troubles.map(({ message }) => `Trouble: ${message}`);
      lines.push(...[parts.filter(Boolean).join(", "), ...troubles].map(printable));
    }
    if (lines.length > 0) output.write(terminated(lines));
  };
}

/** Every warning and event so far, each under a key that stays the same. */
function newsOf(record: RunRecord): [key: string, line: string][] {
  const { warnings, stages, events } = record;
  const since = resumedAt(record);
  return [
    ...warnings.map(({ message }): [string, string] => [message, `Warning: ${message}`]),
    ...stages.flatMap((stage): [string, string][] => {
      const { index, end, requests } = stage;
      // Until a reply has ended there is no latency to weigh a lag against.
      const [first] = end === null && requests.succeeded === 0 ? [] : materialLimits(stage);
      // A slow start can drop out of the p99 by the time the stage ends.
      const verb = end === null ? "is so far" : "is";
      return first
        ? [[`${index}`, `Warning: stage ${index} ${verb} client-limited. ${first.message}`]]
        : [];
    }),
    // An event's time is no key: it shifts until the first stage has set time 0.
    ...events.flatMap(({ time, message }, at): [string, string][] =>
      time < since ? [] : [[`event ${at}`, message]]
    ),
  ];
}

/** A terminal gets a live block; anything else gets a plain line every few seconds. */
export function createProgress(
  output: Output,
  { now = Date.now, term = Deno.env.get("TERM") }: { now?: () => number; term?: string } = {},
): Progress {
  const live = output.isTTY === true && term !== "dumb";
  const display = live ? liveDisplay(output) : plainDisplay(output, now);
  const told = new Set<string>();
  let closed = false;
  return {
    update(record: RunRecord): void {
      if (closed) return;
      const fresh = newsOf(record).filter(([key]) => !told.has(key) && told.add(key));
      display(fresh.map(([, line]) => printable(line)), statusOf(record, now()));
    },
    close(): void {
      closed = true;
      display([], null);
    },
  };
}
