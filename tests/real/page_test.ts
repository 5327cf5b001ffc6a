import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parse } from "csv-parse/sync";
import type { Page } from "playwright-core";
import { PNG } from "pngjs";
import { buildReport } from "../../coordinator/judge/build_report.ts";
import { writeDerivedFiles, writeReport } from "../../coordinator/store/write.ts";
import { testFolder } from "../support/folder.ts";
import { openBrowser } from "../support/programs/chromium.ts";
import { sampleRun } from "../support/sample_run.ts";

const PREFIX = "a #1 ";
const EVENTS = 1005;
/** 190 mm. */
const A4_PIXELS = 718;

function wideReport() {
  const record = sampleRun({
    stages: 18,
    rate: 2,
    duration: 10,
    errors: 0.002,
    regions: ["=1+1", "us"],
    adapters: ["a".repeat(120), "b"],
    plan: {
      thresholds: ["ttft.p50 < 200ms"],
      report: { hourly_price: 3, goodput: { constraints: { ttft: 1 } } },
      storage: { local_storage: { report_file_prefix: PREFIX } },
    },
  });
  const events = Array.from({ length: EVENTS }, (_, at) => (
    { time: 1, type: "handover", agent: null, message: `Event ${at}` } as const
  ));
  return buildReport({ ...record, events });
}

async function saved(page: Page, name: string) {
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name, exact: true }).press("Enter");
  return Buffer.from(await Deno.readFile(await (await download).path()));
}

async function savedRows(page: Page, subject: string): Promise<Record<string, string>[]> {
  return parse(await saved(page, `Save as CSV: ${subject}`), { bom: true, columns: true });
}

/** What the time chart's tooltip says at its left edge, as elapsed seconds. */
async function leftEdge(page: Page) {
  await page.locator("#chart-ttft .u-over").hover({ position: { x: 9, y: 50 } });
  await page.locator("#chart-ttft .u-over").hover({ position: { x: 1, y: 50 } });
  const [minutes, seconds] = (await page.innerText("#chart-ttft .tip")).match(/\d+/g)!.map(Number);
  return minutes! * 60 + seconds!;
}

Deno.test("Chromium saves, prints and explores the page of a large run", async (test) => {
  await using folder = await testFolder();
  const pathOf = (name: string) => join(folder.path, PREFIX + name);
  const report = wideReport();
  await writeReport(pathOf("report.json"), report);
  await writeDerivedFiles(report, pathOf);
  const file = pathToFileURL(pathOf("report.html")).href;
  await using browser = await openBrowser(file, "blob:");
  const { page, problems } = browser;
  await page.goto(file);

  await test.step("tables and charts come out whole, and the links lead to files", async () => {
    assert.equal((await savedRows(page, "Fleet events")).at(-1)!["What happened"], "Event 1004");
    assert.equal((await savedRows(page, "Regions"))[0]!.Region, "'=1+1");
    const { p50 } = report.stages[17]!.ttft!;
    const last = (await savedRows(page, "Stages"))[17]!;
    assert.equal(Number(last["TTFT p50 (s)"]), Number(p50.toPrecision(3)));
    assert.match(last.Result!, /^missed; ttft.p50 < 200ms \(\d+ ms\)$/);
    const points = await savedRows(page, "Time to first token, by load");
    const point = points.find(({ Point }) => Point!.startsWith("36/s"))!;
    assert.deepEqual([point.Held, Number(point["p50 (s)"])], ["false", Number(p50.toPrecision(6))]);
    const [first] = await savedRows(page, "Requests a second, by time");
    assert.equal(first!.Clock, "2026-01-15T09:30:00.500Z");

    const picture = await saved(page, "Save as PNG: Time to first token, by load");
    const { width, height, data } = PNG.sync.read(picture);
    const plot = data.subarray(0, width * Math.floor(height * 0.8) * 4);
    const orange = plot.filter((red, at) => at % 4 === 0 && red - plot[at + 2]! > 150);
    assert.ok(width > 1600 && orange.length > 1000, `${orange.length} pixels of the p99's line`);

    const links = await page.locator("nav a")
      .evaluateAll((all: HTMLAnchorElement[]) => all.map(({ href }) => href));
    assert.deepEqual(links.map((href) => Deno.statSync(new URL(href)).isFile), Array(4).fill(true));
  });

  await test.step("the keyboard reads points and zooms", async () => {
    const chart = page.locator("#chart-throughput-ttft");
    await chart.press("ArrowRight");
    await chart.press("ArrowRight");
    assert.match(await chart.locator(".tip").innerText(), /^4\/s \(stage 1\)/);
    await page.locator("#chart-requests").press("+");
    assert.ok(await leftEdge(page) > 50);
    await page.locator("#chart-requests").press("0");
    assert.ok(await leftEdge(page) < 5);
  });

  await test.step("on a phone the stage stays in sight, and a finger zooms", async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= 360);
    const shown = await page.locator("#stages .scroll").evaluate((frame) => {
      frame.scrollLeft = 400;
      const { left } = frame.querySelector("tbody th")!.getBoundingClientRect();
      return [frame.scrollLeft, left > 0, frame.scrollHeight - frame.clientHeight];
    });
    assert.deepEqual(shown, [400, true, 0]);
    const over = page.locator("#chart-ttft .u-over");
    await over.scrollIntoViewIfNeeded();
    const { x, y, width } = (await over.boundingBox())!;
    const device = await page.context().newCDPSession(page);
    const touch = (type: "touchStart" | "touchMove" | "touchEnd", ...at: number[]) =>
      device.send("Input.dispatchTouchEvent", {
        type,
        touchPoints: at.map((share) => ({ x: x + share * width, y: y + 40 })),
      });
    await touch("touchStart", 0.5);
    await touch("touchMove", 0.7);
    await touch("touchMove", 0.9);
    await touch("touchEnd");
    assert.ok(await leftEdge(page) > 100);
  });

  await test.step("from dark mode it prints light, and nothing is wider than A4", async () => {
    await page.emulateMedia({ colorScheme: "dark" });
    await page.setViewportSize({ width: 1240, height: 700 });
    const drawn = await page.evaluate(async () => {
      dispatchEvent(new Event("beforeprint"));
      await Promise.resolve();
      const canvas = document.querySelector<HTMLCanvasElement>("#chart-ttft canvas")!;
      const { data } = canvas.getContext("2d")!.getImageData(0, 0, canvas.width, canvas.height);
      const solid = data.filter((_, at) => at % 4 === 1 && data[at + 2] === 255);
      return { width: canvas.clientWidth, dark: solid.filter((it) => it < 60).length };
    });
    assert.ok(drawn.dark === 0 && drawn.width < A4_PIXELS / 2, JSON.stringify(drawn));
    await page.setViewportSize({ width: A4_PIXELS, height: 700 });
    await page.emulateMedia({ media: "print" });
    const cut = await page.locator(".card").evaluateAll((cards) =>
      cards.filter((it) => it.scrollWidth > it.clientWidth || it.scrollHeight > it.clientHeight + 1)
        .map((card) => card.textContent!.slice(0, 60))
    );
    assert.deepEqual(cut, []);
  });
  assert.deepEqual(problems, []);
});
