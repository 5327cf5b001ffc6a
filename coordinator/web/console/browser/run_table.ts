/// <reference lib="dom" />
import { ABSENT, formatNumber, formatSeconds, formatShare } from "../../../report/numbers.ts";
import type { HeadlineFigures } from "../../runs/figures.ts";
import type { RunStatus } from "../../runs/shown_run.ts";
import { runAddress } from "./api.ts";
import { badgeOf, type Child, el, fullName, noteOf } from "./elements.ts";

const FIGURE_COLUMNS = [
  ["Req/s", "requests_per_second", formatNumber],
  ["Out tok/s", "output_tokens_per_second", formatNumber],
  ["TTFT p50", "ttft_p50", formatSeconds],
  ["TTFT p99", "ttft_p99", formatSeconds],
  ["TPOT p50", "tpot_p50", formatSeconds],
  ["Errors", "error_rate", formatShare],
] as const;

function doubtAbout(name: string, { steady, too_few_samples }: HeadlineFigures): string | null {
  if (too_few_samples.includes(name)) return "Too few samples";
  return name.endsWith("_per_second") && !steady
    ? "Not steady: includes the fill and the drain"
    : null;
}

/** The load that the figures are of, then each of them. */
function figureCells(figures: HeadlineFigures): Child {
  const cell = (title: string, text: Child): Child =>
    el("td.figure", { "data-title": title }, text);
  const cells = FIGURE_COLUMNS.map(([title, name, format]) => {
    const [text, doubt] = [format(figures[name]), doubtAbout(name, figures)];
    if (text === ABSENT) return cell(title, el("abbr", { title: "Not measured" }, "–"));
    return cell(title, doubt ? el("abbr.thin", { title: doubt }, text) : text);
  });
  return [cell("Load", figures.load ?? "all stages"), cells];
}

function stateOf(run: RunStatus): Child {
  const { id, state, headline, queue_position, trouble: [worst] } = run;
  if (headline !== null) return badgeOf(headline.word, headline.tone);
  if (state === "failed") return badgeOf("no report", "bad");
  if (state !== "queued") return [badgeOf(state, "mark"), worst && badgeOf("trouble", worst.tone)];
  const remove = { "data-remove": id, "aria-label": `Remove from the queue: ${fullName(run)}` };
  return [badgeOf(`queued: ${queue_position}`, "plain"), el("button", remove, "Remove")];
}

function runRow(run: RunStatus): HTMLElement {
  const { id, kind, label, model, state, figures } = run;
  const message = run.trouble[0]?.message ?? run.message;
  const box = { type: "checkbox", value: id, "aria-label": `Tick ${fullName(run)}` };
  const time = run.started_at ?? (state === "failed" && run.submitted_at);
  const started = time && new Date(time).toJSON()?.slice(0, 16).replace("T", " ");
  return el("tr", { "data-key": id }, [
    el("td.tick", {}, (state === "finished" || state === "failed") && el("input", box)),
    el("th", { scope: "row" }, [
      el("a", { href: runAddress(id) }, label || id),
      kind === "experiment" && [" ", badgeOf(kind, "plain")],
      model && noteOf(model),
    ]),
    el("td.started", {}, started),
    el("td.verdict", {}, stateOf(run), el("p.note", { title: message }, message)),
    figures ? figureCells(figures) : el("td", { colspan: String(FIGURE_COLUMNS.length + 1) }),
  ]);
}

export function runTable(runs: readonly RunStatus[]): HTMLElement {
  const head = [
    el("th.tick", { scope: "col" }, el("span.unseen", {}, "Tick")),
    ["Run and model", "Started (UTC)", "Verdict"].map((title) => el("th", { scope: "col" }, title)),
    [["Load"], ...FIGURE_COLUMNS].map(([title]) => el("th.figure", { scope: "col" }, title)),
  ];
  return el("table", { "aria-label": "Runs" }, [
    el("thead", {}, el("tr", {}, head)),
    el("tbody", {}, runs.map(runRow)),
  ]);
}
