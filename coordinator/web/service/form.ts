// The console's short form: each field is a flag of the command line.
import { stringify } from "yaml";
import { z } from "zod";
import { InputError } from "../../../shared/errors.ts";
import { secretsOf } from "../../../shared/plan/safety/secrets.ts";
import type { Override } from "../../plan/draft.ts";
import { addDefaults, openPlan } from "../../plan/load.ts";
import { tidy } from "../../plan/tidy.ts";
import type { Limits } from "./confine.ts";
import { confine, plansOf } from "./submitted.ts";

const FLAGS = {
  label: "--label",
  url: "--url",
  model: "--model",
  api: "--api",
  input_tokens: "--input-tokens",
  output_tokens: "--output-tokens",
  rate: "--rate",
  concurrency: "--concurrency",
  duration: "--duration",
  regions: "--fleet.regions",
  repeats: "--repeat",
} as const;

export const FIELD_OF_FLAG: ReadonlyMap<string, string> = new Map(
  Object.entries(FLAGS).map(([field, flag]) => [flag, field]),
);

const SECTIONS = ["label", "server", "api", "data", "load", "fleet", "experiment"];

const scalar = z.union([z.string(), z.number()]).transform((value) => String(value).trim());

function overrideOf(field: string, given: unknown): Override[] {
  if (!Object.hasOwn(FLAGS, field)) {
    throw new InputError(`The form's fields are ${Object.keys(FLAGS).join(", ")}.`);
  }
  const flag = FLAGS[field as keyof typeof FLAGS];
  if (given === null) return [];
  if (field !== "regions") {
    const { data: value } = scalar.safeParse(given);
    if (value === undefined) throw new InputError(`${flag}: must be text or a number.`);
    return value === "" ? [] : [{ flag, value }];
  }
  const { data: shares } = z.record(z.string(), scalar).safeParse(given);
  if (!shares) throw new InputError(`${flag}: must give each region's share, as in {"eu": 2}.`);
  const regions = Object.entries(shares).map(([name, share]) => [name, { share }]);
  return regions.length === 0 ? [] : [{ flag, value: JSON.stringify(Object.fromEntries(regions)) }];
}

/** As YAML that can be submitted as it is. */
export async function planOfForm(form: Record<string, unknown>, limits: Limits): Promise<string> {
  const overrides = Object.entries(form).flatMap(([field, given]) => overrideOf(field, given));
  if (!overrides.some(({ flag }) => flag === FLAGS.url)) {
    throw new InputError(`${FLAGS.url}: the server's URL is required.`);
  }
  const open = await openPlan({ overrides }, { cwd: limits.reports, env: null });
  const [plan] = plansOf(await confine(open, limits));
  if (secretsOf(plan!).length > 0) {
    throw new InputError(
      `${FLAGS.url}: a secret in the URL would be shown in the plan. Give it as the API key.`,
    );
  }
  addDefaults(open.draft);
  // This gives numbers their type, and takes out what the flags emptied.
  const tidied = tidy(open.draft.value, null, false).value as Record<string, unknown>;
  const ordered = Object.fromEntries(SECTIONS.map((key) => [key, tidied[key]]));
  return stringify(ordered).replace(/\$\{\w+\}/g, "$$$&");
}
