import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Page } from "../../page/page.ts";

export const INTERNAL_ERROR = "An internal error; the coordinator has logged it.";

export function sendJsonText(context: Context, json: string): Response {
  return context.body(json, 200, { "content-type": "application/json" });
}

export function sendPage(
  context: Context,
  { html, policy }: Page,
  status?: ContentfulStatusCode,
): Response {
  context.header("content-security-policy", `${policy}; frame-ancestors 'none'`);
  return context.html(html, status);
}
