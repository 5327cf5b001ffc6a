/// <reference lib="dom" />
import { shownDrawings } from "./charts.ts";
import { chartCsv } from "./csv.ts";
import { csvOfTable, download, pictureOf } from "./save.ts";
import { zoomBy } from "./zoom.ts";

// The buttons of charts and tables. One listener serves those that a live page adds, too.

async function use(tool: string, card: Element): Promise<void> {
  const { charts, time } = shownDrawings();
  const id = card.querySelector(".plot")?.id;
  const chart = charts.find((one) => `chart-${one.id}` === id);
  if (chart === undefined) {
    const label = card.querySelector(".scroll")!.getAttribute("aria-label")!;
    return download(label, "csv", csvOfTable(card.querySelector("table")!));
  }
  const name = `${chart.title} by ${chart.axis}`;
  if (tool === "csv") download(name, "csv", chartCsv(chart, time));
  else if (tool === "png") download(name, "png", await pictureOf(chart, time));
  else zoomBy(tool === "in" ? 2 : 1 / 2, time.end);
}

document.addEventListener("click", ({ target }) => {
  const button = (target as Element).closest<HTMLElement>("[data-tool]");
  if (button) use(button.dataset.tool!, button.closest(".card")!);
});
