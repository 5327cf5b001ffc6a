import { EXEMPLAR_KINDS, type ExemplarKind } from "../../../shared/metrics/exemplars.ts";
import {
  formatClock,
  idsOf,
  leadingExemplars,
  type StageExemplar,
} from "../../report/exemplars.ts";
import { ABSENT, formatSeconds } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";
import { type Column, type Content, heading, markup, table } from "../elements/markup.ts";
import { figure, words } from "./columns.ts";

const KINDS: Record<ExemplarKind, string> = {
  slowest: "Slowest",
  slowest_ttft: "Slowest TTFT",
  failed: "First failed",
};

export function exemplarSection({ stages }: Report): Content {
  type Row = StageExemplar & { readonly kind: ExemplarKind };
  const rows = EXEMPLAR_KINDS
    .flatMap((kind) => leadingExemplars(stages, kind).map((one): Row => ({ ...one, kind })));
  const optional = (title: string, read: (row: Row) => Content): Column<Row> => (
    { ...words<Row>(title, (row) => read(row) ?? ABSENT), optional: true }
  );
  return rows.length > 0 && [
    heading(
      "Requests to look up",
      "The slowest and the first that failed, without warm-ups. report.json has each stage's.",
    ),
    table<Row>("Requests to look up", [
      words("Request", ({ kind }) => KINDS[kind]),
      figure("Stage", String, ({ stage }) => stage),
      optional("Workload", ({ workload }) => workload),
      words("Sent", formatClock),
      figure("TTFT", formatSeconds, ({ ttft }) => ttft),
      figure("Latency", formatSeconds, ({ request_latency }) => request_latency),
      optional("Error", ({ error }) => error),
      words("Agent", ({ agent }) => agent),
      optional("Replica", ({ replica }) => replica && markup`<span class="name">${replica}</span>`),
      optional("Id and headers", (row) => {
        const ids = idsOf(row).map((text) => markup`<p><code>${text}</code></p>`);
        return ids.length > 0 ? ids : null;
      }),
    ], rows),
  ];
}
