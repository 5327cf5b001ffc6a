import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import { startSimulator } from "../../simulator/server.ts";
import { planFor, startAgents, startCoordinator } from "../support/fleet.ts";
import { requireProgram } from "../support/process.ts";
import { openBrowser } from "../support/programs/chromium.ts";
import { startNats } from "../support/programs/nats.ts";
import { dashboardOf } from "../support/web.ts";

const MODEL = "</script></title><img src=x onerror=alert(1)>";
const REGION = '"><img src=y>\\';
const ERROR = "<!--<script>alert(2)</script>\u001b[31m";

async function assertOutsideTextIsText(page: Page) {
  assert.ok((await page.innerText("#verdict")).includes(MODEL));
  assert.ok((await page.title()).includes(MODEL));
  assert.ok((await page.innerText("#agents")).includes(REGION));
  assert.ok((await page.innerText("#errors")).includes("<!--<script>alert(2)</script>"));
  assert.ok(!(await page.innerText("#errors")).includes("\u001b"));
  assert.equal(await page.locator("img").count(), 0);
}

function textsOf(page: Page) {
  return page.locator("main > div:not(#files, #trouble)").allInnerTexts();
}

/** How many pixels of a chart have the colour of a line, not the greys of its axes. */
function coloredPixels(page: Page, chart: string) {
  return page.locator(`#chart-${chart} canvas`).evaluate((canvas: HTMLCanvasElement) => {
    const { data } = canvas.getContext("2d")!.getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 2]!) > 100).length;
  });
}

async function assertPromtoolAccepts(url: string, expected: RegExp) {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  assert.match(metrics, expected);
  const promtool = new Deno.Command(
    await requireProgram("promtool", "apt-get install prometheus"),
    {
      args: ["check", "metrics"],
      stdin: "piped",
      stderr: "piped",
    },
  ).spawn();
  await new Blob([metrics]).stream().pipeTo(promtool.stdin);
  const { code, stderr } = await promtool.output();
  assert.equal(code, 0, new TextDecoder().decode(stderr));
}

Deno.test("Chromium follows a live run, stops it and opens its report", async () => {
  await using sim = await startSimulator({
    model: MODEL,
    fault: { kind: "status", status: 500, every: 4, message: ERROR },
  });
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ region: REGION, args: ["--health", "0"] }]);
  const plan = planFor(sim.url, {
    load: { stages: [{ rate: 10, duration: 2 }, { rate: 20, duration: 300 }] },
    metrics: { type: "scrape" },
  });
  await using coordinator = await startCoordinator(plan, { nats, args: ["--web", "0"] });
  const url = await dashboardOf(coordinator.process);
  const file = pathToFileURL(join(coordinator.folder, "report.html")).href;
  await using browser = await openBrowser(`${url}/`, file);
  const { page, problems } = browser;

  await page.goto(url);
  await page.locator("h1", { hasText: "Stage 1 (2 of 2)" }).waitFor();
  const button = page.getByRole("button", { name: "Save as CSV: Stages" });
  await button.focus();
  // The page moves on without being loaded again.
  const counts = await page.locator("#checks li", { hasText: "planned" }).first().innerText();
  const planned = counts.match(/[\d,]+ planned/)![0];
  await page.locator("#checks", { hasText: ` ${planned}` }).waitFor({ state: "detached" });
  assert.ok(await button.evaluate((it) => it === document.activeElement), "the focus was lost");
  await assertOutsideTextIsText(page);
  assert.ok(await coloredPixels(page, "requests") > 50);
  await assertPromtoolAccepts(url, /^tokenfleet_agents\{.*state="active"\} 1$/m);
  const [, health] = await agents[0]!.waitFor(/Health: (\S+)\/healthz/);
  await assertPromtoolAccepts(health!, /^tokenfleet_agent_busy\{.*\} 1$/m);

  await page.getByRole("textbox").fill(MODEL);
  await page.getByRole("button", { name: "Mark" }).click();
  await page.locator("#events", { hasText: `Marked: ${MODEL}` }).waitFor();

  await page.getByRole("button", { name: "Stop the run" }).click();
  const { report } = await coordinator.finished(130);
  await page.locator("h1", { hasText: report.verdict }).waitFor();
  assert.equal(await page.locator("header").getByRole("button").count(), 0);
  const lastShown = await textsOf(page);

  await page.goto(file);
  assert.deepEqual(await textsOf(page), lastShown);
  await assertOutsideTextIsText(page);
  for (const chart of ["throughput-ttft", "percentiles-ttft", "ttft", "server-output"]) {
    assert.ok(await coloredPixels(page, chart) > 20, chart);
  }
  await page.locator("#chart-requests .u-over").hover();
  assert.match(
    await page.innerText("#chart-requests .tip"),
    /^\d+:\d\d \([\d:]{8} UTC\)\s+started/,
  );
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 360, height: 700 });
  await page.waitForFunction(() => document.documentElement.scrollWidth <= 360);
  assert.deepEqual(problems, []);
});

Deno.test("Chromium draws a line for each region, and tells each one's figure", async () => {
  await using sim = await startSimulator();
  await using nats = await startNats();
  await using _agents = await startAgents(nats, [{ region: REGION }, { region: "us" }]);
  const plan = planFor(sim.url, {
    load: { stages: [{ rate: 40, duration: 5, shares: { [REGION]: 1, us: 3 } }] },
    fleet: { regions: { [REGION]: {}, us: {} } },
  });
  await using coordinator = await startCoordinator(plan, { nats, agents: 2 });
  const { report } = await coordinator.finished(0);
  const file = pathToFileURL(join(coordinator.folder, "report.html")).href;
  await using browser = await openBrowser(file);
  const { page, problems } = browser;

  await page.goto(file);
  for (const chart of ["requests", "in-flight", "ttft", "ttft-p99", "latency", "output"]) {
    const legend = await page.innerText(`#chart-${chart}`);
    assert.ok(legend.includes(REGION) && legend.includes("us"), legend);
  }
  assert.ok(await coloredPixels(page, "requests") > 50);
  await page.locator("#chart-requests .u-over").hover();
  const tip = await page.innerText("#chart-requests .tip");
  const shown = Number(tip.match(/\bus\s+(\d+)/)![1]);
  assert.ok(report.timeline.some(({ regions }) => regions!.us!.started === shown), tip);
  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual(problems, []);
});
