import { createHash, X509Certificate } from "node:crypto";
import { chromium } from "playwright-core";
import { requireProgram } from "../process.ts";
import { certificates } from "./certificates.ts";

/** Makes Chromium trust the tests' server certificate, and no other that is invalid. */
async function trustFlag() {
  const { publicKey } = new X509Certificate((await certificates()).server.cert);
  const hash = createHash("sha256").update(publicKey.export({ type: "spki", format: "der" }));
  return `--ignore-certificate-errors-spki-list=${hash.digest("base64")}`;
}

/** A page that notes every console message, alert and request for anything but `homes`. */
export async function openBrowser(...homes: string[]) {
  const browser = await chromium.launch({
    executablePath: await requireProgram("chromium", "apt-get install chromium"),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      ...homes.some((home) => home.startsWith("https:")) ? [await trustFlag()] : [],
    ],
  });
  // Other tabs, from `page.context().newPage()`, share its cookies and are watched too.
  const context = await browser.newContext();
  const problems: string[] = [];
  context.setDefaultTimeout(60_000);
  context.on("console", (message) => problems.push(message.text()));
  context.on("weberror", (error) => problems.push(String(error.error())));
  context.on("request", (request) => {
    if (!homes.some((home) => request.url().startsWith(home))) problems.push(request.url());
  });
  context.on("dialog", (dialog) => {
    if (dialog.type() !== "confirm") problems.push(dialog.message());
    dialog.accept();
  });
  return { page: await context.newPage(), problems, [Symbol.asyncDispose]: () => browser.close() };
}
