// All that reads submitted plans. Their senders decide what that costs, so it has its own thread.
import { Buffer } from "node:buffer";
import { messageOf } from "../../../shared/errors.ts";
import { redactPlan } from "../../../shared/plan/safety/secrets.ts";
import { renderValidExperiment } from "../../check/experiment.ts";
import { VALID_PLAN } from "../../check/plan.ts";
import { decode, decoderFor } from "../../io/encoding.ts";
import { fileError } from "../../io/files.ts";
import { modelOf } from "../../page/view.ts";
import { ignoredKeyWarnings, writingOf } from "../../plan/ignored_keys.ts";
import type { Screen } from "../../terminal/layout.ts";
import type { Note } from "../stored/note.ts";
import { reusableExperiment, reusablePlan } from "../stored/reusable_plan.ts";
import type { Limits } from "./confine.ts";
import { runnableExamples } from "./examples.ts";
import { planOfForm } from "./form.ts";
import { PLAN_NAME } from "./problems.ts";
import { type Confined, plansOf, readSubmitted } from "./submitted.ts";

export interface PlanBody {
  readonly bytes: Uint8Array;
  readonly apiKey: string | undefined;
}

/** What may be shown and stored of a plan: it holds no secret. */
export type Outline = Pick<Note, "kind" | "label" | "model" | "reusable">;

/** How a plan was written is kept beside it, and so must be sent along. */
export interface Packed {
  readonly confined: Confined;
  readonly writings: readonly ReturnType<typeof writingOf>[];
}

/** A body is some file as it was saved, so it is decoded as a plan's file is. */
async function textOf(body: Uint8Array): Promise<string> {
  try {
    const bytes = Buffer.from(body);
    const decoder = await decoderFor(bytes);
    return decode(decoder, bytes, true).replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
  } catch (error) {
    throw fileError(PLAN_NAME, null, messageOf(error));
  }
}

async function read(
  { bytes, apiKey }: PlanBody,
  limits: Limits,
  folder = limits.reports,
): Promise<Confined> {
  return await readSubmitted({ text: await textOf(bytes), apiKey }, folder, limits);
}

export const PLANNING = {
  form: planOfForm,
  examples: runnableExamples,

  async outline(body: PlanBody, limits: Limits): Promise<Outline> {
    const confined = await read(body, limits);
    const { kind } = confined;
    const plans = plansOf(confined);
    const model = modelOf(plans.flatMap(({ server }) => server.model_name ?? []), plans[0]!);
    if (kind === "run") {
      const { plan } = confined;
      return { kind, label: plan.label ?? null, model, reusable: reusablePlan(redactPlan(plan)) };
    }
    const { planned } = confined;
    return { kind, label: planned.label, model, reusable: reusableExperiment(planned) };
  },

  /** What `check --offline` prints. */
  async validate(body: PlanBody, limits: Limits, screen: Screen): Promise<string> {
    const confined = await read(body, limits);
    const isLocal = limits.maxLocalAgents !== null;
    const warnings = plansOf(confined).flatMap((plan) =>
      ignoredKeyWarnings(plan, { isLocal, takesAll: !isLocal && plan.fleet.agents === undefined })
    );
    return [
      ...new Set(warnings.map(({ message }) => `Warning: ${message}`)),
      confined.kind === "run" ? VALID_PLAN : renderValidExperiment(confined.planned, screen),
    ].join("\n");
  },

  async pack(body: PlanBody, limits: Limits, folder?: string): Promise<Packed> {
    const confined = await read(body, limits, folder);
    const writings = plansOf(confined).map(writingOf).map(({ flagAt: _none, ...data }) => data);
    return { confined, writings };
  },
};
