// The XML that CI systems read test results from.
import { html as xml } from "hono/html";
import { printable } from "../../shared/text.ts";

export interface TestCase {
  readonly name: string;
  /** `error`: it could not be judged, and that fails the command. `skipped`: and it does not. */
  readonly outcome: "passed" | "failure" | "error" | "skipped";
  readonly message: string;
}

export interface TestSuite {
  readonly name: string;
  readonly cases: readonly TestCase[];
  readonly seconds?: number;
}

/** XML has no way to write these, even escaped. */
function legal(text: string): string {
  return printable(text).replace(/[\ufffe\uffff]/g, "\ufffd");
}

function countsOf(cases: readonly TestCase[]): string {
  const count = (outcome: TestCase["outcome"]): number =>
    cases.filter((one) => one.outcome === outcome).length;
  return `tests="${cases.length}" failures="${count("failure")}" errors="${count("error")}" ` +
    `skipped="${count("skipped")}"`;
}

function caseXml({ name, outcome, message }: TestCase, suite: string): string {
  const inside = outcome === "passed"
    ? xml`<system-out>${legal(message)}</system-out>`
    : xml`<${outcome} message="${legal(message)}">${legal(message)}</${outcome}>`;
  return `    ${xml`<testcase classname="${legal(suite)}" name="${
    legal(name)
  }">${inside}</testcase>`}`;
}

export function junitXml(suites: readonly TestSuite[]): string {
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites name="tokenfleet" ${countsOf(suites.flatMap(({ cases }) => cases))}>`,
    ...suites.flatMap(({ name, cases, seconds = 0 }) => [
      `  <testsuite name="${xml`${legal(name)}`}" ${countsOf(cases)} time="${seconds.toFixed(3)}">`,
      ...cases.map((one) => caseXml(one, name)),
      "  </testsuite>",
    ]),
    "</testsuites>\n",
  ].join("\n");
}
