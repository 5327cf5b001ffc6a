import assert from "node:assert/strict";
import { parseThreshold } from "./threshold.ts";

Deno.test("thresholds are read into the report's units", () => {
  const cases = {
    "ttft.p99 < 500ms": { metric: "ttft", stat: 99, op: "<", value: 0.5 },
    "TTFT.P99.9<=2 s": { metric: "ttft", stat: 99.9, op: "<=", value: 2 },
    "tls_time.median < 250us": { metric: "tls_time", stat: 50, op: "<", value: 0.00025 },
    "ttft.count >= 100": { metric: "ttft", stat: "count", op: ">=", value: 100 },
    "error_rate < 1%": { metric: "error_rate", op: "<", value: 0.01 },
    "goodput > 0.95": { metric: "goodput", op: ">", value: 0.95 },
    "output_tokens_per_sec > 1e4": { metric: "output_tokens_per_sec", op: ">", value: 10_000 },
    "replica:10.0.0.2:80 adapter:* error_rate < 1%": {
      replica: "10.0.0.2:80",
      adapter: "*",
      metric: "error_rate",
      op: "<",
      value: 0.01,
    },
    "region:EU-1 tpot.mean <= 40ms": {
      region: "EU-1",
      metric: "tpot",
      stat: "mean",
      op: "<=",
      value: 0.04,
    },
  };
  for (const [text, expected] of Object.entries(cases)) {
    assert.deepEqual(parseThreshold(text), { text, ...expected });
  }
});

Deno.test("a threshold that could be misread is refused with the remedy", () => {
  const cases = {
    "ttft.p99 < 500": /needs the unit s, ms or us/,
    "pod:a ttft.p99 < 1s": /use region, workload, adapter, replica/,
    "replica:a replica:b ttft.p99 < 1s": /comes twice/,
    "ttft < 1s": /needs a statistic/,
    "ttft.p101 < 1s": /p0 to p100/,
    "tttf.p99 < 1s": /Did you mean ttft/,
    "error_rate < 5": /0% to 100%/,
    "error_rate.p99 < 5%": /single number/,
    "input_tokens.max < 5ms": /plain number/,
    "ttft.p99 = 1s": /compare with/,
    "ttft.p99 < 1,500ms": /is not a threshold/,
    "ttft.p99 < 1e999s": /is not a threshold/,
  };
  for (const [text, message] of Object.entries(cases)) {
    assert.throws(() => parseThreshold(text), message);
  }
});
