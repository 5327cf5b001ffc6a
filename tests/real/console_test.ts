/// <reference lib="dom" />
import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { startSimulator } from "../../simulator/server.ts";
import { planFor, startAgents } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { requireProgram, TestProcess } from "../support/process.ts";
import { openBrowser } from "../support/programs/chromium.ts";
import { startNats } from "../support/programs/nats.ts";
import { startNginx } from "../support/programs/nginx.ts";
import { eventually } from "../support/programs/service.ts";
import { startServe } from "../support/web.ts";

const TOKEN = "a-token-of-the-operator";
const KEY = "sk-typed-into-the-form-7Hq2";
const HOSTILE = '"></a></script><img src=x onerror=alert(1)>';
/** Set it to a folder to keep a screenshot of each page, wide and narrow. */
const SHOTS = Deno.env.get("CONSOLE_SHOTS");

/** `serve` behind a token, and its API as a script would call it. */
async function startConsole(args: string[] = []) {
  const serve = await startServe(args, { TOKENFLEET_WEB_TOKEN: TOKEN });
  async function api(path: string, body?: object) {
    const reply = await fetch(`${serve.url}/api${path}`, {
      headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
      ...body && { method: "POST", body: JSON.stringify(body) },
    });
    const answer = await reply.json();
    assert.ok(reply.ok, answer.error);
    return answer;
  }
  async function ended(id: string) {
    await eventually(`the end of ${id}`, async () => (await api(`/runs/${id}`)).exit_code !== null);
    return await api(`/runs/${id}`);
  }
  return { ...serve, api, ended };
}

function press(page: Page, name: string) {
  return page.getByRole("button", { name, exact: true }).click();
}

function goTo(page: Page, name: string) {
  return page.getByRole("navigation", { name: "Console" }).getByRole("link", { name }).click();
}

async function type(page: Page, values: Record<string, string>) {
  for (const [label, value] of Object.entries(values)) {
    await page.getByLabel(label, { exact: true }).fill(value);
  }
}

async function signIn(page: Page, token = TOKEN) {
  await page.getByLabel("TOKENFLEET_WEB_TOKEN").fill(token);
  await press(page, "Sign in");
}

/** The id of the run whose page the browser is on its way to. */
async function openedRun(page: Page) {
  await page.waitForURL(/\/runs\/[^/]+$/);
  return page.url().split("/").at(-1)!;
}

async function shows(page: Page, selector: string, hasText: string | RegExp) {
  await page.locator(selector, { hasText }).first().waitFor().catch(async () => {
    assert.fail(`${selector} lacks ${hasText} in:\n${await page.innerText("body")}`);
  });
}

function rowOf(page: Page, id: string) {
  return page.locator(`#runs tr:has(a[href="/runs/${id}"])`);
}

/** Every field has a label, and nothing sticks out of a phone's screen or a desktop's. */
async function lookAt(page: Page, name: string) {
  const unlabelled = await page.locator("input:visible, select:visible, textarea:visible")
    .evaluateAll((all: HTMLInputElement[]) =>
      all.filter((one) => !one.labels!.length && !one.ariaLabel).map((one) => one.outerHTML)
    );
  assert.deepEqual(unlabelled, []);
  for (const [width, colorScheme] of [[375, "dark"], [1280, "light"]] as const) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
    if (SHOTS) await page.screenshot({ path: join(SHOTS, `${name}-${width}.png`), fullPage: true });
  }
}

/** Chromium logs each refusal that a page gets. Nothing else may have been logged. */
function assertOnlyRefusals(problems: string[], ...statuses: number[]) {
  const logged = problems.splice(0).map((text) =>
    Number(/status of (\d+)/.exec(text)?.[1]) || text
  );
  assert.deepEqual([...new Set(logged)], statuses);
}

Deno.test("Chromium runs and compares tests on a fleet in two regions", async (t) => {
  await using sim = await startSimulator({ model: "Qwen/Qwen3-8B", apiKey: KEY });
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ region: "eu" }, { region: "us" }]);
  await using serve = await startConsole(["--nats", nats.url]);
  await using nginx = await startNginx(serve.url, { protocol: "h2" });
  const linked = await serve.api("/runs", {
    ...planFor(sim.url, {
      server: { api_key: KEY },
      load: { stages: [{ rate: 10, duration: 1 }] },
      fleet: { agents: 2 },
    }),
    label: "from a script",
  });
  await serve.ended(linked.id);

  for (const [way, home] of [["directly", serve.url], ["through nginx with TLS", nginx.url]]) {
    await t.step(way!, async () => {
      await using browser = await openBrowser(`${home}/`);
      const { page, problems } = browser;
      const [replies, keyedRequests]: [Promise<string>[], string[]] = [[], []];
      page.on("requestfinished", (request) => {
        replies.push(request.response().then((reply) => reply!.text()).catch(() => ""));
      });
      page.on("request", (request) => {
        if (`${request.url()} ${request.postData()}`.includes(KEY)) problems.push(request.url());
        if (request.headers()["tokenfleet-api-key"] === KEY) keyedRequests.push(request.url());
      });

      await page.goto(`${home}/runs/${linked.id}`);
      await lookAt(page, "sign-in");
      await signIn(page);
      assert.equal(await openedRun(page), linked.id);
      await shows(page, "#checks", "10 planned: 10 succeeded");

      await goTo(page, "Fleet");
      for (const [region, agent] of [["eu", "agent0"], ["us", "agent1"]]) {
        await shows(page, `section:has(h2:text-is("${region}")) tr`, RegExp(`${agent}.*free\\d`));
      }
      await lookAt(page, "fleet");

      const common = { "URL": sim.url, "API key": KEY, "Input tokens": "24", "Output tokens": "6" };
      await goTo(page, "New run");
      await type(page, { ...common, "Requests a second": "8", "Duration of a stage": "10m" });
      await type(page, { "Label": "before the upgrade" });
      await press(page, "Check");
      await shows(page, "#outcome", /Ready to run.*Qwen3-8B.*Prompt 1 +24 tokens in/s);
      await page.getByLabel(/^eu/).waitFor();
      await lookAt(page, "new-checked");
      await page.getByLabel("Repeats").fill(" ");
      await shows(page, "#outcome", "Changed since the check");
      await page.getByRole("button", { name: "Start" }).dblclick();
      const first = await openedRun(page);
      await eventually("replies", async () => (await serve.api(`/runs/${first}`)).succeeded >= 16);
      await shows(page, "main", "Stage 0");
      await page.locator("#mark").getByRole("textbox").fill("scaled to 4");
      await press(page, "Mark");
      await shows(page, "#notice", "Marked.");
      await shows(page, "main", "Marked: scaled to 4");
      await lookAt(page, "running");
      await press(page, "Stop the run");
      await shows(page, "h1", (await serve.ended(first)).message);

      await page.goBack();
      assert.equal(await page.getByLabel("API key").inputValue(), "");
      await type(page, { ...common, "Requests a second": "8", "Duration of a stage": "3" });
      await type(page, { "Label": "after the upgrade" });
      await page.getByLabel(/^eu/).fill("1");
      await page.getByLabel(/^us/).fill("3");
      await press(page, "Start");
      const second = await openedRun(page);
      await shows(page, "#checks", "24 planned: 24 succeeded");
      await serve.ended(second);
      const { regions } = await serve.api(`/runs/${second}/report`);
      assert.deepEqual([regions.eu.requests.succeeded, regions.us.requests.succeeded], [6, 18]);

      await goTo(page, "Runs");
      for (const id of [second, first]) await rowOf(page, id).getByRole("checkbox").check();
      assert.equal(await page.getByLabel("Baseline").inputValue(), first);
      await lookAt(page, "runs");
      await page.getByLabel("Baseline").selectOption(second);
      await page.getByRole("link", { name: "Compare" }).click();
      await page.waitForURL(`${home}/compare?run=${second}&run=${first}`);
      await shows(page, "main", "A is after the upgrade, and B is before the upgrade.");
      await lookAt(page, "compare");

      await goTo(page, "Runs");
      await rowOf(page, first).getByRole("checkbox").uncheck();
      await press(page, "Files");
      const download = page.waitForEvent("download");
      await page.getByRole("link", { name: "report.json", exact: true }).click();
      assert.deepEqual(
        await readFile(await (await download).path()),
        await readFile(join(serve.reports, second, "report.json")),
      );
      await lookAt(page, "files");
      await press(page, "Close");
      await page.getByRole("link", { name: "Run again" }).click();
      await shows(page, "#outcome", "server.api_key");

      // One check and two starts: the double click sent one request.
      assert.deepEqual(keyedRequests, ["check", "runs", "runs"].map((to) => `${home}/api/${to}`));
      const kept = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));
      const cookies = await page.context().cookies();
      assert.deepEqual(cookies.map(({ secure }) => secure), [home === nginx.url]);
      const seen = [kept, JSON.stringify(cookies), ...await Promise.all(replies)];
      assert.ok(seen.some((text) => text.includes("after the upgrade")), "no reply was read");
      assert.deepEqual(seen.filter((text) => text.includes(KEY) || text.includes(TOKEN)), []);
      assert.deepEqual(problems, []);
    });
  }

  await t.step("the typed key is in no file and no log", async () => {
    const entries = await readdir(serve.reports, { recursive: true, withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => join(parentPath, name));
    assert.equal(files.filter((file) => file.endsWith("/report.json")).length, 5);
    for (const file of files) assert.ok(!(await readFile(file)).includes(KEY), file);
    for (const { stdout, stderr } of [serve.process, ...agents]) {
      assert.ok(!(stdout + stderr).includes(KEY), stdout + stderr);
    }
    assert.ok(!JSON.stringify(await nginx.requests()).includes(KEY));
  });
});

Deno.test("Chromium writes plans, queues them and finds their runs", async (t) => {
  await using sim = await startSimulator({ model: HOSTILE });
  await using serve = await startConsole();
  await using browser = await openBrowser(`${serve.url}/`);
  const { page, problems } = browser;
  const editor = page.getByLabel("Plan", { exact: true });
  const planOf = (label: string, duration: number) => ({
    ...planFor(sim.url, { load: { stages: [{ rate: 5, duration }] }, fleet: { agents: 1 } }),
    label,
  });
  async function write(plan: string) {
    await goTo(page, "New run");
    await page.getByText("YAML", { exact: true }).click();
    await editor.fill(plan);
  }
  let hostileRun = "";

  await t.step("a wrong token, empty pages and an unknown address", async () => {
    await page.goto(`${serve.url}/?label=none`);
    await signIn(page, "not-the-token");
    await shows(page, "main", "That is not the token.");
    await signIn(page);
    await page.getByRole("link", { name: "Clear the filters" }).click();
    await shows(page, "#runs", "No runs yet");
    await lookAt(page, "runs-empty");
    await page.goto(`${serve.url}/runs/none`);
    await shows(page, "main", /Not found.*No such run/s);
    await lookAt(page, "not-found");
    await goTo(page, "Fleet");
    await shows(page, "#fleet", "has no broker");
    await lookAt(page, "fleet-without-broker");
    assertOnlyRefusals(problems, 401, 404);
  });

  await t.step("the form's errors are at their fields, and it turns into YAML", async () => {
    await goTo(page, "New run");
    await lookAt(page, "new");
    await type(page, { "URL": sim.url, "Requests a second": "fast", "API key": KEY });
    await press(page, "Start");
    await shows(page, "#rate-problem", /^Must be a number/);
    assert.equal(await page.locator("#rate:focus").inputValue(), "fast");
    await lookAt(page, "form-problem");
    await page.getByLabel("Kind of load").selectOption("Concurrency");
    await type(page, { "Requests in flight": "2,4" });
    await press(page, "Turn into YAML");
    await editor.waitFor();
    const plan = await editor.inputValue();
    assert.deepEqual(plan.match(/(concurrency_level|rate): \d+/g), [
      "concurrency_level: 2",
      "concurrency_level: 4",
    ]);
    assert.ok(plan.includes(sim.url) && !plan.includes(KEY), plan);
    assertOnlyRefusals(problems, 400);
  });

  await t.step("YAML errors are at their lines", async () => {
    const lines = [
      "server: { type: mock }",
      "",
      "load:",
      "  type: posson",
      "  stages:",
      "    - { rate: 5, duration: 1 }",
      "lable: a slip",
    ];
    await write("");
    await press(page, "Check");
    await shows(page, "#outcome", "The plan is empty");
    await editor.fill(lines.join("\n"));
    await press(page, "Check");
    await shows(page, "#outcome", /Line 4: .*Did you mean poisson/);
    await shows(page, "#outcome", /Line 7: .*Did you mean label/);
    assert.deepEqual(await page.locator("[data-problem]").allTextContents(), [lines[3], lines[6]]);
    await lookAt(page, "yaml-problems");
    await press(page, "Line 7");
    await page.keyboard.type("!");
    assert.equal(await editor.inputValue(), `${lines.join("\n")}!`);
    assertOnlyRefusals(problems, 400);
  });

  await t.step("a plan outlasts an expired sign-in, and hostile text stays text", async () => {
    await write(JSON.stringify(planOf(`${HOSTILE} label`, 1)));
    await page.context().clearCookies();
    await press(page, "Start");
    const opening = page.waitForEvent("popup");
    await page.locator("#outcome").getByRole("link", { name: "Sign in again" }).click();
    const tab = await opening;
    await signIn(tab);
    await shows(tab, "#runs", "No runs yet");
    await tab.close();
    await press(page, "Start");
    hostileRun = await openedRun(page);
    await serve.ended(hostileRun);
    await goTo(page, "Runs");
    await rowOf(page, hostileRun).getByRole("checkbox").check();
    const name = await rowOf(page, hostileRun).getByRole("rowheader").innerText();
    assert.deepEqual(name.split(/\n+/), [`${HOSTILE} label`, HOSTILE]);
    // Five requests cannot carry a 99th percentile.
    assert.equal(await rowOf(page, hostileRun).locator('[data-title="TTFT p99"] .thin').count(), 1);
    await press(page, "Files");
    await shows(page, "dialog h3", HOSTILE);
    assert.equal(await page.locator("img").count(), 0);
    await page.keyboard.press("Escape");
    assertOnlyRefusals(problems, 401);
  });

  await t.step("a past run starts again", async () => {
    await page.getByRole("link", { name: "Run again" }).click();
    await page.waitForURL(`${serve.url}/new?from=${hostileRun}`);
    await editor.waitFor();
    await press(page, "Start");
    const { id, label, succeeded } = await serve.ended(await openedRun(page));
    assert.notEqual(id, hostileRun);
    assert.deepEqual([label, succeeded], [`${HOSTILE} label`, 5]);
  });

  await t.step("runs wait in the queue, and the list follows without disturbing", async () => {
    await goTo(page, "New run");
    await page.getByLabel("Start from an example").selectOption("stages");
    await press(page, "Load");
    await editor.waitFor();
    await editor.fill((await editor.inputValue()).replace("duration: 5", "duration: 600"));
    await lookAt(page, "example");
    await press(page, "Start");
    const going = await openedRun(page);
    const queued = [];
    for (const label of ["removed", "waiting"]) {
      await write(JSON.stringify(planOf(label, 1)));
      await press(page, "Check");
      await shows(page, "#outcome", "The server was not tried");
      await press(page, "Start");
      await shows(page, "#outcome", "Another run is going");
      await lookAt(page, "queue-offer");
      await press(page, "Wait in the queue");
      queued.push(await openedRun(page));
    }
    await goTo(page, "Runs");
    await rowOf(page, queued[1]!).getByText("queued: 2").waitFor();
    assert.deepEqual(
      (await page.locator("#runs .verdict .badge").allInnerTexts()).slice(0, 3),
      ["running", "queued: 1", "queued: 2"],
    );
    await lookAt(page, "runs-queue");
    await rowOf(page, queued[0]!).getByRole("button", { name: "Remove" }).click();
    await rowOf(page, queued[1]!).getByText("queued: 1").waitFor();

    const box = rowOf(page, hostileRun).getByRole("checkbox");
    await page.setViewportSize({ width: 1280, height: 300 });
    await box.focus();
    await rowOf(page, hostileRun).getByRole("link").selectText();
    await box.evaluate((it) => it.scrollIntoView());
    const state = () =>
      box.evaluate((it: HTMLInputElement) => ({
        isTicked: it.checked,
        focus: document.activeElement!.outerHTML,
        selected: String(getSelection()),
        top: Math.round(it.getBoundingClientRect().top),
      }));
    const before = await state();
    assert.deepEqual([before.isTicked, before.selected], [true, `${HOSTILE} label`]);
    await serve.api(`/runs/${going}/stop`, {});
    const last = await serve.api("/runs?queue=true", planOf("the last", 1));
    await rowOf(page, last.id).getByRole("checkbox").waitFor();
    const after = await state();
    assert.ok(Math.abs(after.top - before.top) <= 2, `it moved from ${before.top} to ${after.top}`);
    assert.deepEqual({ ...after, top: before.top }, before);
    assert.equal((await serve.ended(queued[1]!)).succeeded, 5);
    assertOnlyRefusals(problems, 409);
  });

  await t.step("repeats in the form make an experiment", async () => {
    await goTo(page, "New run");
    await type(page, { "URL": sim.url, "Duration of a stage": "1", "Output tokens": "4" });
    await type(page, { "Requests a second": "5", "Label": "twice", "Repeats": "2" });
    await press(page, "Start");
    const { id, kind, exit_code } = await serve.ended(await openedRun(page));
    assert.deepEqual([kind, exit_code], ["experiment", 0]);
    await goTo(page, "Runs");
    await rowOf(page, id).getByText("experiment", { exact: true }).waitFor();
    await page.goto(`${serve.url}/new?from=${id}`);
    await editor.waitFor();
    assert.match(await editor.inputValue(), /repeats: 2/);
  });

  await t.step("filters and pages are kept in the address", async () => {
    const report = await readFile(join(serve.reports, hostileRun, "report.json"), "utf8");
    for (let day = 1; day <= 60; day++) {
      const copy = JSON.parse(report);
      copy.plan.label = `nightly ${day}`;
      copy.started_at = new Date(Date.UTC(2020, 0, day, 12)).toISOString();
      await Deno.mkdir(join(serve.reports, `old-${day}`));
      await Deno.writeTextFile(join(serve.reports, `old-${day}/report.json`), JSON.stringify(copy));
    }
    await goTo(page, "Runs");
    await type(page, { "Label": "nightly" });
    await shows(page, "#total", "1–50 of 60 runs");
    await press(page, "Older");
    await page.reload();
    await shows(page, "#total", "51–60 of 60 runs");
    assert.equal(page.url(), `${serve.url}/?label=nightly&page=2`);
    await type(page, { "Model": "onerror", "From (UTC)": "2020-01-03", "To (UTC)": "2020-01-04" });
    await shows(page, "#total", /^2 runs/);
    assert.deepEqual(await page.locator("#runs th a").allInnerTexts(), ["nightly 4", "nightly 3"]);
    await type(page, { "Model": "another" });
    await shows(page, "#runs", "No run matches");
  });

  await t.step("the list is marked while the coordinator is frozen", async () => {
    serve.process.signal("SIGSTOP");
    try {
      await shows(page, "#stale", "Out of date");
      await lookAt(page, "runs-stale");
    } finally {
      serve.process.signal("SIGCONT");
    }
    await page.locator("#stale").waitFor({ state: "detached" });
  });

  await t.step(
    "the list tells of a run's trouble, and of a proxy's page in place of an answer",
    async () => {
      const [listed] = await serve.api("/runs");
      const trouble = [{
        code: "server_silent",
        tone: "bad",
        message: "The server seems to hang.",
      }];
      const json = [{ ...listed, state: "running", headline: null, trouble }];
      await page.route(
        "**/api/runs?*",
        (route) => route.fulfill({ json, headers: { "x-total-count": "1" } }),
      );
      await shows(page, "#runs .verdict:has(.badge.bad)", "The server seems to hang.");
      await page.route("**/api/runs?*", (route) => route.fulfill({ body: "<h1>Sign in</h1>" }));
      await shows(page, "#stale", "Out of date");
      await page.unrouteAll();
      await page.locator("#stale").waitFor({ state: "detached" });
    },
  );

  await t.step("the curl line works with the token in its variable", async () => {
    await page.getByText("Start a run from a script").click();
    const line = await page.innerText("#curl");
    assert.ok(!line.includes(TOKEN), line);
    await using folder = await testFolder();
    await folder.write("plan.yaml", JSON.stringify(planOf("by curl", 1)));
    await requireProgram("curl", "apt-get install curl");
    const env = { TOKENFLEET_WEB_TOKEN: TOKEN };
    await using shell = new TestProcess("sh", ["-c", line], { cwd: folder.path, env });
    const { label, succeeded } = await serve.ended(JSON.parse((await shell.exited).stdout).id);
    assert.deepEqual([label, succeeded], ["by curl", 5]);
    assert.deepEqual(problems, []);
  });
});
