import type { Report } from "../report/schema.ts";
import { REPORT_NAME, type ReportFile, SUMMARY_NAME } from "./report_file.ts";
import { summaryCsv } from "./summary_csv.ts";

/** The page's code is loaded only now. Deno would read it at start if the paths were literals. */
export async function reportPage(report: Report): Promise<ReportFile[]> {
  const { viewPage }: typeof import("../page/page.ts") = await import(
    import.meta.resolve("../page/page.ts")
  );
  const { viewOf }: typeof import("../page/view.ts") = await import(
    import.meta.resolve("../page/view.ts")
  );
  const { fileLinks }: typeof import("../page/elements/markup.ts") = await import(
    import.meta.resolve("../page/elements/markup.ts")
  );
  const controls = fileLinks(
    [...summaryCsv(report).map(({ name }) => name), SUMMARY_NAME, REPORT_NAME, "config.yaml"],
    report.plan.storage.local_storage.report_file_prefix,
  );
  return [{ name: "report.html", text: viewPage(viewOf(report), { controls }).html }];
}
