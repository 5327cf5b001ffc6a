import "../support/shard.ts";
