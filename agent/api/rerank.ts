import { mapOf } from "../../shared/json.ts";
import type { Api } from "./api.ts";
import { poolingApi } from "./pooled_reply.ts";

export const RERANK: Api = poolingApi({
  inputsField: "documents",
  queryField: "query",
  noun: "score",
  // Voyage has `data` and `top_k`. SGLang's reply is a bare list, with `score`.
  lists: ["results", "data"],
  isWhole: (item) => Number.isFinite(mapOf(item).relevance_score ?? mapOf(item).score),
  mostItems: ({ top_n, top_k }) => Number(top_n ?? top_k) || Infinity,
});
