/// <reference lib="dom" />
import type { PlanProblem } from "./api.ts";
import { byId } from "./elements.ts";

export const planArea = byId<HTMLTextAreaElement>("plan");
const lineCopies = byId("lines");
/** What was last put there by the page, and so can be had again. */
let givenPlan = "";

function copyLines(): void {
  const lines = planArea.value.split("\n");
  const copies = Array.from(lineCopies.children);
  lines.forEach((line, at) => {
    const copy = copies[at] ?? lineCopies.appendChild(document.createElement("div"));
    if (copy.textContent === line) return;
    copy.textContent = line;
    copy.removeAttribute("data-problem");
  });
  for (const copy of copies.slice(lines.length)) copy.remove();
}

/** Marks the lines that have problems, and no others. */
export function markLines(problems: readonly PlanProblem[]): void {
  const byLine = Map.groupBy(problems, ({ line }) => line);
  Array.from(lineCopies.children).forEach((copy, at) => {
    const messages = byLine.get(at + 1)?.map(({ message }) => message);
    if (messages) copy.setAttribute("data-problem", messages.join(" "));
    else copy.removeAttribute("data-problem");
  });
  planArea.ariaInvalid = String(problems.length > 0);
}

export function goToLine(line: number): void {
  const end = planArea.value.split("\n").slice(0, line).join("\n").length;
  byId("as-yaml").click();
  planArea.setSelectionRange(end, end);
  planArea.focus({ preventScroll: true });
  lineCopies.children[line - 1]?.scrollIntoView({ block: "center" });
}

/** Shows a plan in the editor, unless the user would rather keep what they wrote there. */
export function offerPlan(plan: string): boolean {
  const isEdited = planArea.value.trim() !== "" && planArea.value !== givenPlan;
  if (isEdited && !confirm("Replace the YAML that you have written?")) return false;
  planArea.value = plan;
  givenPlan = planArea.value;
  copyLines();
  markLines([]);
  byId("as-yaml").click();
  return true;
}

planArea.oninput = copyLines;
copyLines();
