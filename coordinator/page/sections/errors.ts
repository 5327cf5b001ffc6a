import { clip, counted } from "../../../shared/text.ts";
import { errorCauses } from "../../judge/answers/errors.ts";
import { ABSENT, formatDuration, formatNumber, formatShare } from "../../report/numbers.ts";
import type { ErrorGroup } from "../../report/results_schema.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import { type Content, heading, markup, table } from "../elements/markup.ts";
import { checkList } from "./checks.ts";
import { clock, figure, STAGE, words } from "./columns.ts";

const MAX_MESSAGES = 3;
const MAX_MESSAGE_LENGTH = 500;

export function errorList(report: Report): Content {
  const causes = errorCauses(report).map(({ label, count, when }) => (
    {
      tone: "bad",
      subject: label,
      text: `${`${counted(count, "request")} ${when}`.trim()}.`,
    } as const
  ));
  return causes.length > 0 && [heading("Errors"), checkList("By cause", causes)];
}

export function errorTable(report: Report): Content {
  type Row = ErrorGroup & { readonly stage: ReportStage };
  const rows = report.stages.flatMap((stage) =>
    stage.errors.map((one): Row => ({ ...one, stage }))
  );
  return rows.length > 0 && table<Row>("Errors by stage and cause", [
    STAGE,
    words("Cause", ({ label }) => label),
    figure("Requests", formatNumber, ({ count }) => count),
    figure("Of planned", formatShare, ({ count, stage }) => count / stage.requests.planned),
    {
      title: "Elapsed",
      optional: true,
      cell: ({ span }) =>
        span ? `${formatDuration(span.first)} to ${formatDuration(span.last)}` : ABSENT,
    },
    clock("From", report, ({ span }) => span?.first),
    clock("To", report, ({ span }) => span?.last),
    words(
      "Commonest messages",
      ({ messages }) =>
        messages.slice(0, MAX_MESSAGES).map(({ message, count }) =>
          markup`<p>${formatNumber(count)} × <code>${clip(message, MAX_MESSAGE_LENGTH)}</code></p>`
        ),
    ),
  ], rows);
}
