import { characterStart } from "../../shared/text.ts";

const END_LENGTH = 120;

/** The start and end of a prompt, for `check`. */
export function excerptOf(text: string): string {
  if (text.length <= 3 * END_LENGTH) return text;
  const start = text.slice(0, characterStart(text, END_LENGTH));
  return `${start} … ${text.slice(characterStart(text, text.length - END_LENGTH))}`;
}
