import type { Chart } from "./chart.ts";
import { type Content, heading, type Markup, markup, tool } from "./markup.ts";

export function chartSection(
  title: string,
  explanation: string,
  charts: readonly Chart[],
): Content {
  return charts.length === 0 ? null : [heading(title, explanation), chartGrid(charts)];
}

export function chartGrid(charts: readonly Chart[]): Markup {
  const figures = charts.map(({ id, title: name, axis }) =>
    markup`<figure class="card"><figcaption><span>${name}</span> <span class="tools">${
      [...axis === "time" ? ["out", "in"] as const : [], ...["png", "csv"] as const]
        .map((one) => tool(one, `${name}, by ${axis}`))
    }</span></figcaption>
<div id="chart-${id}" class="plot" role="group" tabindex="0" aria-label="Chart: ${name}, by ${axis}. The arrow keys read its points."></div></figure>`
  );
  const layout = charts[0]!.axis === "time" ? "wide" : "narrow";
  return markup`<div class="charts ${layout}">${figures}</div>`;
}
