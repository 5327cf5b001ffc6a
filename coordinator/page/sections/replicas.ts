import { ABSENT, formatNumber } from "../../report/numbers.ts";
import { hasStatistics, type ReplicaResults } from "../../report/replicas_schema.ts";
import type { Report } from "../../report/schema.ts";
import { badge, type Column, type Content, heading, markup, table } from "../elements/markup.ts";
import { figure, RESULTS, words } from "./columns.ts";

type Replica = ReplicaResults & { readonly name: string };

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
