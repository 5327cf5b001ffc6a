// `deno task schema`: run it after changing the plan's schema, or any program's flags.
import { withCurrentCommands } from "./command_tables.ts";
import { editorSchema } from "./editor_schema.ts";
import { withCurrentTables } from "./plan_tables.ts";

const ROOT = new URL("../../../", import.meta.url);

async function rewrite(
  path: string,
  change: (text: string) => string | Promise<string>,
): Promise<void> {
  const file = new URL(path, ROOT);
  await Deno.writeTextFile(file, await change(await Deno.readTextFile(file)));
}

await rewrite("plan.schema.json", () => `${JSON.stringify(editorSchema(), null, 2)}\n`);
await rewrite("docs/plan.md", withCurrentTables);
await rewrite("docs/commands.md", withCurrentCommands);
