import { join } from "node:path";
import { testFolder } from "./folder.ts";
import { type Program, spawnEntry } from "./process.ts";
import { tokenizerFolder } from "./tokenizers.ts";

export async function dashboardOf(process: Program): Promise<string> {
  return (await process.waitFor(/Dashboard: (\S+)\n/))[1]!;
}

/** The real `coordinator serve`, which may read the tokenizer that `planFor` names. */
export async function startServe(args: string[] = [], env: Record<string, string> = {}) {
  const home = await testFolder();
  const reports = join(home.path, "reports");
  const flags = ["--web", "0", "--reports", reports, "--data", tokenizerFolder("gpt2"), ...args];
  const process = spawnEntry("coordinator/main.ts", ["serve", ...flags], { env });
  return {
    process,
    reports,
    url: await dashboardOf(process),
    async [Symbol.asyncDispose]() {
      await process.close();
      await home[Symbol.asyncDispose]();
    },
  };
}
