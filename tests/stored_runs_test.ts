// What `serve` shows of its --reports folder, and to whom.
import assert from "node:assert/strict";
import { join } from "node:path";
import { compareStored } from "../coordinator/compare/compare_stored.ts";
import { parseLimits } from "../coordinator/compare/limits.ts";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { claimReportFolder } from "../coordinator/store/folder.ts";
import { INDEX_NAME } from "../coordinator/web/stored/catalog.ts";
import { testFolder } from "./support/folder.ts";
import { PROJECT_ROOT } from "./support/process.ts";
import { eventually } from "./support/programs/service.ts";
import { sampleRun } from "./support/sample_run.ts";
import { openService, sampleReport, storeReport } from "./support/service.ts";

const BROWSER = { accept: "text/html" };
const SAMPLE = sampleReport();

function startedOn(day: number, label: string) {
  const started_at = new Date(Date.UTC(2026, 0, day, 12)).toISOString();
  return { ...SAMPLE, started_at, plan: { ...SAMPLE.plan, label } };
}

Deno.test("the list goes by start time, and tells how many runs it has", async () => {
  await using home = await testFolder();
  // Written in another order than they started, and more than any page of them.
  const days = Array.from({ length: 210 }, (_, at) => 1 + at * 11 % 210);
  for (const day of days) {
    await home.write(`run-${day}/report.json`, JSON.stringify(startedOn(day, `Night ${day}`)));
  }
  const names = (...days: number[]) => days.map((day) => `run-${day}`);
  let serve = openService(home.path);
  await using _latest = { [Symbol.asyncDispose]: () => serve[Symbol.asyncDispose]() };
  async function found(query: string) {
    const reply = await serve.get(`/api/runs?${query}`);
    return [(await reply.json()).map(({ id }) => id), Number(reply.headers.get("x-total-count"))];
  }
  assert.deepEqual(await found("limit=2&offset=1"), [names(209, 208), 210]);
  assert.deepEqual(await found(""), [names(...days.toSorted((a, b) => b - a)), 210]);
  assert.deepEqual(await found("from=2026-01-02&to=2026-01-03&label="), [names(3, 2), 2]);
  assert.deepEqual(await found("label=night+20&model=qwen&limit=1"), [names(209), 11]);
  assert.deepEqual(await found("model=llama"), [[], 0]);
  for (const query of ["limit=-1", "from=yesterday", "to=2026-02-30"]) {
    assert.equal((await serve.get(`/api/runs?${query}`)).status, 400, query);
  }

  // After a restart the index is used, but never for a report that has changed or gone.
  const before = await serve.json("/api/runs");
  await serve[Symbol.asyncDispose]();
  const index = JSON.parse(await Deno.readTextFile(join(home.path, INDEX_NAME)));
  assert.equal(index.entries.length, 210);
  index.entries.find(({ status }) => status.id === "run-208").status.label = "from the index";
  await home.write(INDEX_NAME, JSON.stringify(index));
  await Deno.remove(join(home.path, "run-210"), { recursive: true });
  await storeReport(home.path, "run-1", startedOn(300, "replaced"));
  serve = openService(home.path);
  const after = await serve.json("/api/runs?limit=3");
  assert.deepEqual(after.map(({ label }) => label), ["replaced", "Night 209", "from the index"]);
  assert.deepEqual(after[1], before[1]);
});

Deno.test("stored runs are shown, compared and downloaded", async (t) => {
  await using home = await testFolder();
  const reports = join(home.path, "reports");
  const slow = sampleReport({ slowdown: 2, seed: 2 });
  await storeReport(reports, "a", SAMPLE);
  await storeReport(reports, "b", slow);
  await home.write("reports/damaged/report.json", '{"password": hunter22');
  await home.write("reports/damaged/config.yaml", "password: hunter22");
  const released = join(PROJECT_ROOT, "tests/fixtures/format-1/report.json");
  await home.write("reports/released/report.json", await Deno.readFile(released));
  // An index that can be neither read nor written, as in a read-only folder.
  await home.write(`reports/${INDEX_NAME}/in-the-way`, "");
  await using serve = openService(reports);

  await t.step("each has its figures, with or without an index", async () => {
    const runs = Object.fromEntries((await serve.json("/api/runs")).map((run) => [run.id, run]));
    assert.deepEqual(Object.keys(runs).sort(), ["a", "b", "damaged", "released"]);
    const { ttft_p50, tpot_p50, too_few_samples } = runs.b.figures;
    assert.deepEqual([ttft_p50, tpot_p50], [slow.summary.ttft!.p50, slow.summary.tpot!.p50]);
    // 50 requests are too few for a p99.
    assert.deepEqual(too_few_samples, ["ttft_p99"]);
    assert.equal(runs.released.state, "finished");
    assert.match((await serve.json("/api/runs/released/plan")).plan, /^load:/m);
  });

  await t.step("a damaged report is called damaged, and none of it is shown", async () => {
    for (const path of ["/api/runs/damaged/report", "/api/compare?run=a&run=damaged"]) {
      const reply = await serve.get(path);
      const { error } = await reply.json();
      assert.equal(reply.status, 422);
      assert.ok(/damaged or cannot be read/.test(error) && !error.includes("hunter22"), error);
    }
    assert.deepEqual(await serve.json("/api/runs/damaged/files"), []);
  });

  await t.step("a comparison is that of the command", async () => {
    const { json } = await compareStored([join(reports, "a"), join(reports, "b")], {
      limits: parseLimits(["10"]),
    });
    assert.equal(json.exit_code, 3);
    const served = await serve.json("/api/compare?run=a&run=b&max_regression=10");
    assert.deepEqual(served, JSON.parse(JSON.stringify(json)));
    assert.match(await (await serve.get("/compare?run=a&run=b")).text(), /B against A/);
    assert.equal((await serve.get("/api/compare?run=a")).status, 400);
    assert.equal((await serve.get("/api/compare?run=a&run=..%2Freports%2Fb")).status, 404);
  });

  await t.step("only a report's own files are downloaded, and no link is followed", async () => {
    const outside = await home.write("outside/report.json", JSON.stringify(SAMPLE));
    await Deno.symlink(outside, join(reports, "a/summary.csv"));
    await Deno.symlink(join(home.path, "outside"), join(reports, "linked"));
    const others = ["resume.jsonl", "report.lock", "plan.yaml", ".env"];
    for (const name of [...others, "report.html"]) await home.write(`reports/a/${name}`, "<p>");
    const files = await serve.json("/api/runs/a/files");
    assert.deepEqual(files.map(({ name }) => name), ["report.html", "report.json"]);
    const page = await serve.get("/api/runs/a/files/report.html");
    assert.deepEqual([await page.text(), files[0].bytes], ["<p>", 3]);
    assert.match(page.headers.get("content-disposition")!, /^attachment; filename="report.html"/);
    for (const name of [...others, "summary.csv", "..%2Fb%2Freport.json"]) {
      assert.equal((await serve.get(`/api/runs/a/files/${name}`)).status, 404, name);
    }
    for (const id of ["linked", "a:..", "..:outside"]) {
      assert.equal((await serve.get(`/api/runs/${id}/files`)).status, 404, id);
    }
  });

  await t.step("what is missing is a page for a browser, and JSON for a program", async () => {
    for (const path of ["/nowhere", "/runs/gone", "/compare?run=a&run=gone"]) {
      const [page, data] = [await serve.get(path, BROWSER), await serve.get(path)];
      assert.deepEqual([page.status, data.status], [404, 404]);
      assert.match(await page.text(), /^<!doctype html>/);
      assert.equal(typeof (await data.json()).error, "string");
    }
  });

  await t.step(
    "a run of the command line is running for as long as it holds its folder",
    async () => {
      const storage = { local_storage: { path: "cli", report_file_prefix: "x_" } };
      const folder = await claimReportFolder({ ...SAMPLE.plan, storage }, { cwd: reports });
      const checkpoint = (duration: number) =>
        folder.checkpoint(
          buildReport({ ...sampleRun({ stages: 1, duration }), ending: { kind: "running" } }),
        );
      await checkpoint(2);
      const [{ id, state, can_stop, exit_code, succeeded }] = await serve.json("/api/runs");
      assert.deepEqual([id, state, can_stop, exit_code, succeeded], [
        "cli",
        "running",
        false,
        null,
        20,
      ]);
      assert.equal((await serve.post("/api/runs/cli/stop")).code, 409);
      assert.equal((await serve.post("/api/runs/cli/mark", { label: "a" })).code, 409);
      assert.equal((await serve.get("/api/compare?run=a&run=cli")).status, 409);
      const page = await (await serve.get("/runs/cli")).text();
      assert.match(page, /<title>running/);
      assert.doesNotMatch(page, /id="stop"/);

      let events = "";
      const stream = (await serve.get("/api/runs/cli/events")).body!;
      const reading = stream.pipeThrough(new TextDecoderStream())
        .pipeTo(new WritableStream({ write: (text) => void (events += text) }));
      await checkpoint(3);
      await eventually(
        "the next checkpoint",
        () => Promise.resolve(events.includes('"succeeded":30')),
      );
      // As when its process is killed.
      await folder.abandon();
      await reading;
      assert.match(events, /event: end\ndata: .*"status":"aborted".*"state":"finished".*\n\n$/);
    },
  );
});

Deno.test("with a token, every route is closed, and signing in returns only to this site", async () => {
  const token = "a-token-of-the-operator";
  await using home = await testFolder();
  await using serve = openService(home.path, token);
  const routes = serve.app.routes.filter(({ method }) => method !== "ALL");
  for (const { method, path } of routes) {
    if (path === "/healthz" || path === "/login") continue;
    assert.equal((await serve.app.request(path, { method })).status, 401, path);
  }

  const link = await serve.get("/runs/a?x=1", { ...BROWSER, "sec-fetch-mode": "navigate" });
  const form = await (await serve.get(link.headers.get("location")!, BROWSER)).text();
  assert.match(form, /name="next"[^>]* value="\/runs\/a\?x=1"/);
  // As nginx passes it on by default: the browser's origin has TLS, and Host is the upstream's.
  const proxied = { origin: "https://perf.example", "sec-fetch-site": "same-origin" };
  const signIn = (next: string, headers: object = proxied) =>
    serve.app.request("/login", {
      method: "POST",
      headers: { ...headers, host: "127.0.0.1:1" },
      body: new URLSearchParams({ token, next }),
    });
  const { headers } = await signIn("/runs/a?x=1");
  assert.equal(headers.get("location"), "/runs/a?x=1");
  assert.match(headers.get("set-cookie")!, /; Secure/);
  for (const next of ["//a.invalid", "/\\a.invalid", "https://a.invalid", "/\t/a.invalid", ""]) {
    assert.equal((await signIn(next)).headers.get("location"), "/", next);
  }
  assert.equal((await signIn("/", { ...proxied, "sec-fetch-site": "cross-site" })).status, 403);

  // This is what makes the console put the header into its curl line.
  const facts = await serve.get("/api/service", { authorization: `Bearer ${token}` });
  assert.equal((await facts.json()).needs_token, true);

  const page = await Deno.readTextFile(join(PROJECT_ROOT, "docs/http-api.md"));
  const documented = [...page.matchAll(/^\| `((?:GET|POST) \/[^`?]*)/gm)].map(([, route]) => route);
  const served = routes.map(({ method, path }) =>
    `${method} ${path.replace(/:(\w+)/g, (_, name) => name.toUpperCase())}`
  );
  assert.deepEqual(documented.sort(), [...new Set(served)].sort());
});
