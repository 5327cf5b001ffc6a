import assert from "node:assert/strict";
import { Kind } from "../api/completion_event.ts";
import { Transcript } from "../reply/transcript.ts";
import type { HttpExchange } from "./exchange.ts";
import { OpenExchanges } from "./open_exchanges.ts";

/** Each request is its start, and then the times of its tokens. */
function surveyOf(...requests: number[][]) {
  const open = new OpenExchanges();
  for (const [startedAt, ...tokens] of requests) {
    const transcript = new Transcript();
    transcript.add(Kind.role, startedAt!, 0);
    for (const time of tokens) {
      transcript.answer.appendText("a");
      transcript.add(Kind.answer, time, 0);
    }
    open.add({ startedAt, transcript, newer: null } as HttpExchange);
  }
  return open.survey();
}

Deno.test("the oldest streams tell whether tokens still come, and the first tokens of new ones do not", () => {
  assert.equal(surveyOf(), null);
  assert.deepEqual(surveyOf([5], [6]), { oldestAt: 5, lastTokenAt: null });
  assert.deepEqual(surveyOf([5], [6], [7], [8, 9, 900]), { oldestAt: 5, lastTokenAt: 900 });
  assert.deepEqual(surveyOf([1, 2], [3, 4], [5, 6], [899, 900]), { oldestAt: 1, lastTokenAt: 6 });
});
