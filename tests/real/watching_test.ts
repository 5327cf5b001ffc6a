import assert from "node:assert/strict";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { startSimulator } from "../../simulator/server.ts";
import { planFor, startAgents, startCoordinator } from "../support/fleet.ts";
import { openBrowser } from "../support/programs/chromium.ts";
import { startNats } from "../support/programs/nats.ts";
import { dashboardOf, startServe } from "../support/web.ts";

const TOKEN = "a-token-of-the-operator";
const LONG = { load: { stages: [{ rate: 10, duration: 600 }] }, fleet: { agents: 1 } };

/** With SCREENSHOTS set to a folder, each state is saved there, wide and narrow. */
async function photograph(page: Page, name: string) {
  const folder = Deno.env.get("SCREENSHOTS");
  for (const [size, width] of [["narrow", 390], ["wide", 1280]] as const) {
    await page.setViewportSize({ width, height: 1100 });
    await page.waitForFunction((most) => document.documentElement.scrollWidth <= most, width);
    if (folder) await page.screenshot({ path: join(folder, `${name}-${size}.png`) });
  }
}

function tile(page: Page, title: string, value: RegExp) {
  return page.locator(`#capacity .card:has(dt:text-is("${title}")) dd`, { hasText: value });
}

async function submit(url: string, plan: object, query = "") {
  const reply = await fetch(`${url}/api/runs${query}`, {
    method: "POST",
    headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify(plan),
  });
  const { id, error } = await reply.json();
  assert.ok(reply.ok, error);
  return `${url}/runs/${id}`;
}

Deno.test("under --web, the page tells of a hang, failures and a lost agent, and ends on its files", async () => {
  await using sim = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ region: "eu" }, { region: "us" }]);
  const plan = planFor(sim.url, {
    load: { interval: 4, stages: [{ rate: 10, duration: 2 }, { rate: 20, duration: 600 }] },
    fleet: { regions: { eu: {}, us: {} } },
    workloads: [{ name: "chat", share: 3 }, { name: "rag" }],
    thresholds: ["error_rate < 1%"],
  });
  await using coordinator = await startCoordinator(plan, { nats, agents: 2, args: ["--web", "0"] });
  const url = await dashboardOf(coordinator.process);
  await using browser = await openBrowser(`${url}/`, "blob:");
  const { page, problems } = browser;
  await page.goto(url);
  await page.locator("#verdict", { hasText: /next stage in \ds.*The run ends in about 10m/s })
    .waitFor();
  await page.getByRole("heading", { name: "The last 10s" }).waitFor();
  await tile(page, "Succeeded/s", /^(19|20)/).waitFor();
  await photograph(page, "healthy");

  sim.configure({ fault: { kind: "stall" } });
  await page.locator("#trouble .bad", { hasText: "The server seems to hang" }).waitFor();
  await tile(page, "Succeeded/s", /^0$/).waitFor();
  await tile(page, "TTFT p50", /^-$/).waitFor();
  await coordinator.process.waitFor(/Trouble: The server seems to hang/);
  const [{ recent, trouble }] = await (await fetch(`${url}/api/runs`)).json();
  assert.deepEqual(
    [recent.regions.eu.requests_per_second, recent.workloads.rag.ttft_p99, trouble[0].code],
    [0, null, "server_silent"],
  );
  await photograph(page, "hanging");

  sim.configure({ fault: { kind: "status", status: 503, message: "<b>No replica</b>" } });
  await page.locator("#trouble .bad", { hasText: /503.*<b>No replica<\/b>/ }).waitFor();
  await page.locator("#checks li:has(.sign.bad)", { hasText: "error_rate < 1%" }).waitFor();
  await photograph(page, "failing");

  sim.configure({ fault: null });
  agents[0]!.signal("SIGKILL");
  await page.locator("#trouble", { hasText: /Agent agent0\S* \(eu\) is lost/ }).waitFor();
  await photograph(page, "lost");

  await page.getByRole("button", { name: "Stop the run" }).click();
  const { report } = await coordinator.finished(130);
  await page.locator("h1", { hasText: report.verdict }).waitFor();
  assert.ok((await page.innerText("#files")).includes(coordinator.folder));
  assert.equal(await page.locator("a, #stale, .trouble").count(), 0);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "report.json" }).click(),
  ]);
  assert.equal(
    await Deno.readTextFile(await download.path()),
    await coordinator.read("report.json"),
  );
  await photograph(page, "ended");
  assert.deepEqual(problems, []);
});

Deno.test("replies that stream for longer than a hang takes to be told are no trouble", async () => {
  await using sim = await startSimulator();
  const plan = planFor(sim.url, {
    data: { type: "random", input_distribution: 16, output_distribution: 200 },
    load: { type: "concurrent", stages: [{ concurrency_level: 4, duration: 600 }] },
  });
  await using coordinator = await startCoordinator(plan, { args: ["--web", "0"] });
  await sim.log.arrived(20);
  sim.configure({ tokenGapMs: 500 });
  await coordinator.process.waitFor(/in flight \(oldest 1\d[\d.]* s\)/);
  assert.doesNotMatch(coordinator.process.stderr, /Trouble: The server/);
});

Deno.test("under serve, selection and place stay, and Stop gets through from one of seven tabs", async () => {
  await using sim = await startSimulator();
  await using serve = await startServe();
  const run = await submit(serve.url, planFor(sim.url, LONG));
  const queued = await submit(serve.url, planFor(sim.url, LONG), "?queue=true");
  await using browser = await openBrowser(`${serve.url}/`);
  const { page, problems } = browser;
  await page.goto(run);
  await tile(page, "Sent/s", /\d/).waitFor();
  // Tabs that the page opens share its connections.
  const open = async (address: string) =>
    (await Promise.all([
      page.waitForEvent("popup"),
      page.evaluate((to) => void globalThis.open(to), address),
    ]))[0];
  const tabs = [];
  for (let count = 0; count < 5; count++) tabs.push(await open(run));
  const waiting = await open(queued);
  await waiting.locator("h1", { hasText: "Next in the queue" }).waitFor();
  await waiting.getByRole("button", { name: "Take out of the queue" }).waitFor();
  await photograph(waiting, "queued");
  await page.bringToFront();

  const selected = () =>
    page.evaluate(() => {
      const selection = getSelection()!;
      return { text: String(selection), top: selection.getRangeAt(0).getBoundingClientRect().top };
    });
  async function twoUpdates() {
    for (let count = 0; count < 2; count++) {
      const before = await page.innerText("#verdict h1");
      await page.locator("#verdict h1", { hasText: before }).waitFor({ state: "detached" });
    }
  }
  // Text that would change is held, and says so.
  await page.locator("#checks li", { hasText: "planned" }).selectText();
  const counts = await selected();
  await twoUpdates();
  await page.locator("#checks.held").waitFor();
  assert.equal((await selected()).text, counts.text);

  const subject = page.locator("#checks b", { hasText: "Prompt lengths" });
  await subject.evaluate((it) => it.scrollIntoView({ block: "center" }));
  await subject.selectText();
  const before = await selected();
  assert.ok(await page.evaluate(() => scrollY) > 300);
  await twoUpdates();
  assert.equal(await page.locator(".held").count(), 0);
  await page.getByRole("button", { name: "Stop the run" }).dispatchEvent("click");
  await page.locator("h1", { hasText: "Stopped from its page" }).waitFor();
  const after = await selected();
  assert.equal(after.text, "Prompt lengths");
  assert.ok(Math.abs(after.top - before.top) < 5, `${before.top} became ${after.top}`);
  for (const tab of tabs) await tab.locator("h1", { hasText: "Stopped from its page" }).waitFor();

  assert.ok((await page.innerText("#files")).includes(serve.reports));
  for (const link of await page.locator("#files a, #again").all()) {
    const reply = await fetch(serve.url + await link.getAttribute("href"));
    assert.ok(reply.ok && (await reply.bytes()).length > 0, reply.url);
  }
  await page.locator("#files a", { hasText: "report.html" }).waitFor();
  await tile(waiting, "Sent/s", /\d/).waitFor();
  await waiting.getByRole("button", { name: "Stop the run" }).waitFor();
  await page.evaluate(() => scrollTo(0, 0));
  await photograph(page, "ended-serve");
  assert.deepEqual(problems, []);
});

Deno.test("a page is marked while its coordinator is frozen, and signs in again after a restart", async () => {
  await using sim = await startSimulator();
  const env = { TOKENFLEET_WEB_TOKEN: TOKEN };
  await using serve = await startServe([], env);
  const run = await submit(serve.url, planFor(sim.url, LONG));
  await using browser = await openBrowser(`${serve.url}/`);
  const { page } = browser;
  async function signIn() {
    await page.locator("input[type=password]").fill(TOKEN);
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.locator("#checks .sign").first().waitFor();
    assert.equal(page.url(), run);
  }
  await page.goto(run);
  await signIn();
  // By then it has saved results for the next coordinator to show.
  await page.getByRole("heading", { name: /The last ([5-9]|10)s/ }).waitFor();

  serve.process.signal("SIGSTOP");
  await page.locator("#stale", { hasText: /Out of date.*does not answer/ }).waitFor();
  assert.match(await page.title(), /^out of date/);
  await photograph(page, "stale");
  serve.process.signal("SIGCONT");
  await page.locator("#stale").waitFor({ state: "detached" });

  serve.process.signal("SIGKILL");
  await serve.process.exited;
  await page.locator("#stale").waitFor();
  await using _again = await startServe(
    ["--web", new URL(serve.url).port, "--reports", serve.reports],
    env,
  );
  await page.getByRole("link", { name: "Sign in again" }).click();
  await signIn();
  assert.match(await page.innerText("h1"), /^aborted/i);
});

Deno.test("the page follows an experiment, and a command line's run, to their ends", async () => {
  await using sim = await startSimulator();
  await using serve = await startServe();
  await using browser = await openBrowser(`${serve.url}/`);
  const { page, problems } = browser;
  const variants = { short: { "load.stages": [{ rate: 10, duration: 1 }] }, long: {} };
  const experiment = { repeats: 1, variants };
  await page.goto(await submit(serve.url, planFor(sim.url, { ...LONG, experiment })));
  await page.locator("#experiment", { hasText: "Run 2 of 2" }).waitFor();
  await page.getByText("Results so far").click();
  await page.getByRole("link", { name: "Run 1", exact: true }).waitFor();
  await tile(page, "Sent/s", /\d/).waitFor();
  await photograph(page, "experiment");
  await page.getByRole("button", { name: "Stop the experiment" }).click();
  await page.locator("#files a", { hasText: "experiment.json" }).waitFor();
  await page.getByRole("heading", { name: "Variants" }).waitFor();
  assert.equal(await page.locator("h1").count(), 1);

  const out = join(serve.reports, "by-hand");
  await using coordinator = await startCoordinator(planFor(sim.url, LONG), {
    args: ["--out", out],
  });
  await coordinator.process.waitFor(/last ([5-9]|10)s/);
  await page.goto(`${serve.url}/runs/by-hand`);
  assert.match(await page.innerText("h1"), /^running/i);
  assert.equal(await page.locator("header button").count(), 0);
  await photograph(page, "command-line");
  coordinator.process.signal("SIGINT");
  await page.locator("h1", { hasText: "Stopped by SIGINT" }).waitFor();
  await page.locator("#files", { hasText: out }).waitFor();
  assert.deepEqual(problems, []);
});
