import { InputError } from "../../../shared/errors.ts";
import { writtenAs } from "../../plan/ignored_keys.ts";
import type { Screen } from "../../terminal/layout.ts";
import { Thread } from "../background/thread.ts";
import type { Limits } from "./confine.ts";
import type { Example } from "./examples.ts";
import { FIELD_OF_FLAG } from "./form.ts";
import type { Outline, PlanBody, PLANNING } from "./planning.ts";
import { RefusedPlan } from "./problems.ts";
import { type Confined, plansOf } from "./submitted.ts";

/** A megabyte of YAML takes seconds to parse, and ordinary plans should not wait for that. */
const LARGE_BYTES = 50_000;

function planningThread(): Thread<typeof PLANNING> {
  const module = new URL("planning_thread.ts", import.meta.url);
  return new Thread(module, { seconds: 60, mostWaiting: 32 });
}

function refused(error: unknown, fields?: ReadonlyMap<string, string>): never {
  throw error instanceof InputError ? new RefusedPlan(error.message, fields) : error;
}

/** The main thread's way to `PLANNING`. A bad or forbidden plan throws a RefusedPlan. */
export class Planner implements Disposable {
  readonly #thread = planningThread();
  readonly #ofLarge = planningThread();

  constructor(readonly limits: Limits) {}

  #threadFor({ bytes }: PlanBody): Thread<typeof PLANNING> {
    return bytes.length > LARGE_BYTES ? this.#ofLarge : this.#thread;
  }

  outline(body: PlanBody): Promise<Outline> {
    return this.#threadFor(body).call("outline", body, this.limits).catch(refused);
  }

  validate(body: PlanBody, screen: Screen): Promise<string> {
    return this.#threadFor(body).call("validate", body, this.limits, screen).catch(refused);
  }

  /** `folder` is where its report is to go. A run that has one was accepted, and is not turned away. */
  async read(body: PlanBody, folder?: string): Promise<Confined> {
    const ask = folder === undefined ? "call" : "insist";
    const { confined, writings } = await this.#threadFor(body)[ask](
      "pack",
      body,
      this.limits,
      folder,
    )
      .catch(refused);
    plansOf(confined).forEach((plan, at) => writtenAs(plan, writings[at]!));
    return confined;
  }

  planOfForm(form: Record<string, unknown>): Promise<string> {
    return this.#thread.call("form", form, this.limits)
      .catch((error: unknown) => refused(error, FIELD_OF_FLAG));
  }

  examples(): Promise<Example[]> {
    return this.#thread.call("examples", this.limits);
  }

  [Symbol.dispose](): void {
    this.#thread[Symbol.dispose]();
    this.#ofLarge[Symbol.dispose]();
  }
}
