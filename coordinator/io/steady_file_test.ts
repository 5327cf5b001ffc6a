import assert from "node:assert/strict";
import { testFolder } from "../../tests/support/folder.ts";
import { assertRefused } from "../../tests/support/refusal.ts";
import { rememberFile } from "./files.ts";
import { streamText } from "./text_file.ts";

const OLD = "old row\n".repeat(40_000);

/** Reads a file to its end, and changes it after the first piece. */
async function readDuring(change: (path: string) => Promise<void>) {
  await using folder = await testFolder();
  const path = await folder.write("rows.txt", OLD);
  await Deno.utime(path, 1, 1);
  let text = "";
  for await (const piece of streamText(path)) {
    if (text === "") await change(path);
    text += piece;
  }
  return text;
}

Deno.test("a file that is emptied or overwritten while it is read is an error", async () => {
  const contents = ["", "new\n", OLD.replaceAll("old", "new"), OLD.replaceAll("old", "longer")];
  for (const content of contents) {
    await assertRefused(
      readDuring((path) => Deno.writeTextFile(path, content)),
      content === "" ? /rows\.txt: was emptied/ : /rows\.txt: was overwritten/,
    );
  }
});

Deno.test("a file that is touched, grows, or whose name goes to another, is read as it is", async () => {
  assert.equal(await readDuring((path) => Deno.utime(path, 2, 2)), OLD);
  const grown = await readDuring((path) => Deno.writeTextFile(path, "more\n", { append: true }));
  assert.equal(grown, `${OLD}more\n`);
  const replaced = await readDuring(async (path) => {
    await Deno.rename(path, `${path}.1`);
    await Deno.writeTextFile(path, "new\n");
  });
  assert.equal(replaced, OLD);
});

Deno.test("a file that is opened later may have grown or been saved again, but not changed", async () => {
  await using folder = await testFolder();
  const changed = async (content: string) => {
    const path = await folder.write("rows.txt", OLD);
    await Deno.utime(path, 1, 1);
    const requireSame = await rememberFile(path);
    await Deno.writeTextFile(path, content);
    return await requireSame();
  };
  await changed(`${OLD}more\n`);
  await changed(OLD);
  await assertRefused(changed(`new\n${OLD}`), /rows\.txt: was overwritten/);
  // One row, in a file that keeps its size.
  await assertRefused(changed(`${OLD.slice(0, 8000)}new${OLD.slice(8003)}`), /was overwritten/);
});
