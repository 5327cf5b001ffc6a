// The page's sections on replicas, and on single requests.
import { EXEMPLAR_KINDS, type ExemplarKind } from "../../../shared/metrics/exemplars.ts";
import {
  formatClock,
  idsOf,
  leadingExemplars,
  type StageExemplar,
} from "../../report/exemplars.ts";
import { ABSENT, formatNumber, formatSeconds } from "../../report/numbers.ts";
import { hasStatistics, type ReplicaResults } from "../../report/replicas_schema.ts";
import type { Report } from "../../report/schema.ts";
import { badge, type Column, type Content, heading, markup, table } from "../elements/markup.ts";
import { figure, RESULTS, words } from "./tables.ts";

type Replica = ReplicaResults & { readonly name: string };

const KINDS: Record<ExemplarKind, string> = {
  slowest: "Slowest",
  slowest_ttft: "Slowest TTFT",
  failed: "First failed",
};

export function replicaSection({ replicas = {}, slow_replicas = [], plan }: Report): Content {
  const header = plan.report.group_by_header;
  const rows = Object.entries(replicas).map(([name, results]): Replica => ({ ...results, name }));
  if (rows.length < (header ? 1 : 2)) return null;
  const isSlow = ({ name }: Replica): boolean => slow_replicas.includes(name);
  const columns: Column<Replica>[] = [
    words(header ? "Replica" : "Address", (row) => [
      markup`<span class="name">${row.name}</span> `,
      isSlow(row) && badge("slow", "bad"),
    ]),
    figure("Requests", formatNumber, ({ requests }) => requests.planned),
    figure("Failed", formatNumber, ({ requests }) => requests.failed),
    ...RESULTS.map((column): Column<Replica> => ({
      ...column,
      cell: (row) => hasStatistics(row) ? column.cell(row) : ABSENT,
      note: (all) =>
        column.note?.((all as readonly ReplicaResults[]).filter(hasStatistics)) ?? null,
    })),
  ];
  const slowFirst = rows.toSorted((a, b) => Number(isSlow(b)) - Number(isSlow(a)));
  return [
    header ? heading("Replicas", `By the ${header} header of each reply.`) : heading("Addresses"),
    table(`Requests by ${header ? "replica" : "address"}`, columns, slowFirst),
  ];
}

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
