// OpenTelemetry traces of calls to a model, in inference-perf's form and as OTLP.

const EPOCH_MS = Date.UTC(2026, 0, 5);

type Attributes = Record<string, unknown>;

export const user = (content: string) => ({ role: "user", content });
export const assistant = (content: string) => ({ role: "assistant", content });
export const system = (content: string) => ({ role: "system", content });

export const WEATHER = {
  type: "function",
  name: "weather",
  description: "Tells the weather",
  parameters: {
    type: "object",
    properties: { city: { type: "string", enum: ["Oslo", "Rome"] } },
    required: ["city"],
  },
};

export function callPart(id: string | undefined, city: string) {
  return { type: "tool_call", id, name: "weather", arguments: { city } };
}

export function resultOf(id: string | undefined, response: unknown) {
  return { role: "tool", parts: [{ type: "tool_call_response", id, response }] };
}

/** Its times are in milliseconds. A reply that is no text is a list of parts. */
export function span(
  id: string,
  [start, end]: [number, number],
  messages: unknown[],
  reply?: string | unknown[],
  more: Attributes = {},
) {
  const output = typeof reply === "string"
    ? { "gen_ai.output.text": reply }
    : reply && { "gen_ai.output.messages": JSON.stringify([{ role: "assistant", parts: reply }]) };
  return {
    span_id: id,
    name: "chat big",
    start_time: new Date(EPOCH_MS + start).toISOString(),
    end_time: new Date(EPOCH_MS + end).toISOString(),
    status: { code: 0 },
    attributes: {
      "gen_ai.input.messages": JSON.stringify(messages),
      ...output,
      ...more,
    } as Attributes,
  };
}

export type Span = ReturnType<typeof span>;

/** A call for the weather, the answer to its result, and a question after that. */
export function toolSpans(): Span[] {
  const more = { "gen_ai.tool.definitions": [WEATHER], "gen_ai.usage.output_tokens": 12 };
  const asked = [system("Be brief."), user("Is it warm in Oslo?")];
  const call = [callPart("recorded1", "Oslo")];
  const told = [...asked, { role: "assistant", parts: call }, resultOf("recorded1", { c: 4 })];
  return [
    span("ask", [0, 100], asked, call, more),
    span("tell", [120, 200], told, "No, it is cold.", more),
    span(
      "thank",
      [210, 300],
      [...told, assistant("No, it is cold."), user("Thanks.")],
      "Bye.",
      more,
    ),
  ];
}

function typed(value: unknown): unknown {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "number") return { intValue: String(value) };
  if (typeof value === "boolean") return { boolValue: value };
  if (Array.isArray(value)) return { arrayValue: { values: value.map(typed) } };
  return { kvlistValue: { values: pairs(value as Attributes) } };
}

function pairs(attributes: Attributes) {
  return Object.entries(attributes).map(([key, value]) => ({ key, value: typed(value) }));
}

/** One export of a collector. The messages are typed values here, and not JSON text. */
export function otlp(...spans: [trace: string, span: Span][]) {
  const nanoseconds = (time: string) => `${Date.parse(time)}000000`;
  const exported = spans.map(([traceId, { span_id, name, start_time, end_time, attributes }]) => ({
    traceId,
    spanId: span_id,
    name,
    startTimeUnixNano: nanoseconds(start_time),
    endTimeUnixNano: nanoseconds(end_time),
    attributes: pairs({
      ...attributes,
      "gen_ai.input.messages": JSON.parse(attributes["gen_ai.input.messages"] as string),
    }),
  }));
  return { resourceSpans: [{ resource: {}, scopeSpans: [{ spans: exported }] }] };
}

/** Two short traces, on which each key of `data.otel_trace_replay` has something to act. */
export function otelTraces(word: string) {
  const model = { "gen_ai.request.model": "big" };
  const [asked, said] = [user(`say ${word}`), assistant("so be it")];
  const tools = { "gen_ai.tool.definitions": [{ type: "function", name: "weather" }] };
  const call = [callPart("c1", "Oslo")];
  return [{
    trace_id: "first",
    spans: [
      span("a", [0, 100], [asked], said.content, model),
      span("b", [400, 500], [asked, said, user("go on")], undefined, model),
      { ...span("c", [600, 700], [user("fail")], "no"), status: { code: 2 } },
    ],
  }, {
    trace_id: "second",
    spans: [
      span("a", [0, 100], [user(word)], call, { ...tools, "gen_ai.usage.output_tokens": 2 }),
      span("b", [200, 300], [
        user(word),
        { role: "assistant", parts: call },
        resultOf("c1", "hot"),
      ]),
    ],
  }];
}
