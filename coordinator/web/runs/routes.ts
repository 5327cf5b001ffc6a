import type { Context } from "hono";
import { HTTPException } from "hono/http-exception";
import { streamSSE } from "hono/streaming";
import { pause } from "../../../shared/clock.ts";
import type { ShownRun } from "./shown_run.ts";

/** The runs behind a web port. */
export interface Runs {
  find(id: string): Promise<ShownRun | null>;
  /** Of a run that has ended, as JSON. */
  reportOf(id: string): Promise<string>;
}

export const MAX_LABEL_LENGTH = 200;
const WATCH_MS = 1000;

export function pathOfRun(id: string): string {
  return `/runs/${encodeURIComponent(id)}`;
}

export function noReport(): HTTPException {
  return new HTTPException(404, { message: "The run ended without a report." });
}

/** The run that a route's `:id` names. */
export async function runAt(context: Context, runs: Runs): Promise<ShownRun> {
  const run = await runs.find(context.req.param("id")!);
  if (run === null) throw new HTTPException(404, { message: "No such run." });
  return run;
}

/** Server-sent events: `progress` whenever `read` gives something new, and `end` last. */
export function watch(context: Context, run: ShownRun, read: () => object): Response {
  // nginx would hold the events back until its buffer was full.
  context.header("x-accel-buffering", "no");
  return streamSSE(context, async (stream) => {
    let last: object | undefined;
    while (!stream.aborted) {
      const [isOver, value] = [run.ended.aborted, read()];
      const event = isOver ? "end" : "progress";
      if (value !== last) await stream.writeSSE({ event, data: JSON.stringify(value) });
      if (isOver) return;
      last = value;
      await pause(WATCH_MS, run.ended);
    }
  });
}
