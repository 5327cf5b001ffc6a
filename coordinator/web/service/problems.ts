// A refusal has a line for each problem, as "PLACE: KEY is wrong". A page needs those parts apart.
import { InputError } from "../../../shared/errors.ts";
import { shapeAt } from "../../plan/shape.ts";

export const PLAN_NAME = "plan";

export interface PlanProblem {
  readonly line: number | null;
  readonly key: string | null;
  readonly message: string;
}

export class RefusedPlan extends InputError {
  readonly problems: PlanProblem[];

  /** In a form, a problem's key is the field of the flag that it names. */
  constructor(message: string, fieldOfFlag?: ReadonlyMap<string, string>) {
    super(message);
    this.problems = message.split("\n").map((text) => {
      const [, place = "", line, message = text] = /^([\w.-]+)(?::(\d+))?: (.*)$/.exec(text) ?? [];
      const key = fieldOfFlag ? fieldOfFlag.get(place) : keyIn(message);
      return { line: line ? Number(line) : null, key: key ?? null, message };
    });
  }
}

/** The key that a problem's sentence begins with, if it begins with one. */
export function keyIn(sentence: string): string | undefined {
  const [word = "", section = ""] = /^([^\s.[]+)\S*/.exec(sentence) ?? [];
  return shapeAt([section]) || sentence.startsWith(`${word} is not a key`) ? word : undefined;
}
