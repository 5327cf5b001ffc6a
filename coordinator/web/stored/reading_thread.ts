import { offerJobs } from "../background/thread.ts";
import { READING } from "./reading.ts";

offerJobs(READING);
