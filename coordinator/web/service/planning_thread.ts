import { offerJobs } from "../background/thread.ts";
import { PLANNING } from "./planning.ts";

offerJobs(PLANNING);
