import { greatestDivisor } from "../../shared/collections.ts";
import { GOLDEN_RATIO, PURPOSE, Random } from "../../shared/load/random.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { conversationCount } from "../../shared/plan/traits.ts";
import type { Turn } from "../prompts/prompt_source.ts";

/** Keeps a generation's product with the ratio precise, however far it has jumped ahead. */
const GENERATION_CYCLE = 2 ** 20;

type Conversation = Pick<Turn, "conversation" | "generation">;
export type AdapterChooser = (index: number, turn: Conversation | null) => string | null;

/**
 * Places conversations evenly from 0 to 1, with neighbours far apart, so that even a few
 * conversations follow the plan's split.
 */
function conversationPlacer(count: number): (turn: Conversation) => number {
  let stride = Math.round(count * GOLDEN_RATIO);
  while (greatestDivisor(count, stride) > 1) stride++;
  return ({ conversation, generation }) =>
    (conversation * stride % count + 0.5) / count + generation % GENERATION_CYCLE * GOLDEN_RATIO;
}

/**
 * Gives each request, or each whole conversation, its LoRA adapter. Steps of the golden ratio keep
 * every stretch of the stage close to the plan's split, even for an agent that sends only every nth
 * request.
 */
export function adapterChooser(plan: Plan, stage: number): AdapterChooser {
  const splits = plan.load.lora_traffic_split;
  if (splits === undefined) return () => null;
  const offset = new Random(plan.load.base_seed, PURPOSE.adapter, stage).uniform();
  const placeOf = conversationPlacer(conversationCount(plan));
  return (index, turn) => {
    let rest = (turn ? placeOf(turn) : offset + index * GOLDEN_RATIO) % 1;
    for (const { name, split } of splits) {
      rest -= split;
      if (rest < 0) return name;
    }
    return splits.at(-1)!.name;
  };
}
