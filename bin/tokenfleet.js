#!/usr/bin/env node
// The installed command. It runs a task of deno.json on the pinned Deno, but in the user's folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const CONFIG = join(ROOT, "deno.json");
const TASKS = ["coordinator", "agent", "nats", "simulator", "bundle"];
const IS_WINDOWS = process.platform === "win32";

// Named outright, the config makes Deno treat this folder as a project, even under node_modules.
// Without lazy caching Deno would also fetch the packages that only tests use.
const PROJECT_FLAGS = ["--quiet", "--config", CONFIG, "--frozen", "--unstable-npm-lazy-caching"];

const { tasks, imports } = JSON.parse(readFileSync(CONFIG, "utf8"));
// INIT_CWD may be left over from npm or `deno task`, and name some other folder.
const env = { ...process.env, INIT_CWD: process.cwd(), DENO_NO_UPDATE_CHECK: "1" };

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(message);
  process.exit(1);
}

/**
 * The binary itself, because the wrapper in npm's `deno` package forwards no signal.
 * @returns {string}
 */
function findDeno() {
  const { platform, arch } = process;
  const name = `@deno/${platform}-${arch}${platform === "linux" ? "-glibc" : ""}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/deno${IS_WINDOWS ? ".exe" : ""}`);
  } catch {
    return fail(
      `tokenfleet's Deno (${name}) is not installed. It exists for macOS, Windows and Linux ` +
        "with glibc, on x64 and arm64.\nInstall tokenfleet from a tarball or a git URL, and " +
        "without --omit=optional.",
    );
  }
}

/**
 * Takes the permissions and the entry point from the task, which is `deno run FLAGS ENTRY`.
 * @param {string[]} words What the user typed.
 * @returns {string[]}
 */
function denoArguments(words) {
  const [first = "", ...rest] = words;
  if (first === "demo") return denoArguments([join(ROOT, "examples", "demo.yaml"), ...rest]);
  if (!TASKS.includes(first)) return denoArguments(["coordinator", ...words]);
  const [, , ...flags] = tasks[first].split(" ");
  const entry = join(ROOT, flags.pop());
  return ["run", ...PROJECT_FLAGS, ...flags, entry, ...rest];
}

/**
 * A signal to the whole group reaches Deno twice, which the programs count as once.
 * @param {string} deno
 * @param {string[]} args
 * @param {import("node:child_process").StdioOptions} stdio
 * @returns {Promise<number>} The exit code, as a shell would give it.
 */
async function runToEnd(deno, args, stdio) {
  const child = spawn(deno, args, { env, stdio });
  // On Windows the console tells both processes, and `kill` would allow no clean stop.
  const forward = (/** @type {NodeJS.Signals} */ signal) => IS_WINDOWS || child.kill(signal);
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) process.on(signal, forward);
  const [code, signal] = await once(child, "exit")
    .catch((error) => fail(`Deno could not be started: ${error.message}`));
  for (const signal of signals) process.off(signal, forward);
  return code ?? 128 + constants.signals[/** @type {NodeJS.Signals} */ (signal)];
}

/**
 * Some packages are read as files, which lazy caching would miss. Once cached, this takes no time.
 * @param {string} deno
 * @returns {Promise<void>}
 */
async function fetchPackages(deno) {
  const args = ["install", ...PROJECT_FLAGS, "--entrypoint", ...Object.values(imports)];
  let code = await runToEnd(deno, [...args, "--cached-only"], "ignore");
  if (code === 1) {
    console.error("Fetching packages into Deno's cache, for the first start only.");
    code = await runToEnd(deno, args, ["ignore", "ignore", "inherit"]);
  }
  if (code === 1) fail("The first start needs the npm registry, and a cache it can write to.");
  if (code !== 0) process.exit(code);
}

const deno = findDeno();
await fetchPackages(deno);
const args = denoArguments(process.argv.slice(2));
// From Node 22.15 on, Deno takes over this process, so that even SIGKILL reaches it.
if (!IS_WINDOWS) process.execve?.(deno, [deno, ...args], env);
process.exit(await runToEnd(deno, args, "inherit"));
