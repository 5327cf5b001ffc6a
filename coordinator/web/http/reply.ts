import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Page } from "../../page/page.ts";

export function sendPage(
  context: Context,
  { html, policy }: Page,
  status?: ContentfulStatusCode,
): Response {
  context.header("content-security-policy", `${policy}; frame-ancestors 'none'`);
  return context.html(html, status);
}
