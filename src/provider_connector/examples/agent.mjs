// An agent as a JavaScript module. Its side effect is to file a report, in the directory AGENT_STATE_DIR.
//
// A finished draft is filed by linking it under the job's id, which is atomic and works only once. So there
// is no moment at which the effect has happened and is not on record, and no lock to leave behind.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { link, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const inputSchema = {
  type: "object",
  properties: {
    topic: { type: "string", minLength: 1 },
    workMs: { type: "integer", minimum: 0, maximum: 600000 },
  },
  required: ["topic"],
};
export const outputSchema = {
  type: "object",
  properties: { summary: { type: "string" }, receipt: { type: "string" } },
  required: ["summary", "receipt"],
};
export const sampleInput = { topic: "tides", workMs: 500 };
export const sampleOutput = { summary: "A report on tides.", receipt: "5f0c2a9e41d7b386" };

const STATE = process.env.AGENT_STATE_DIR || join(homedir(), ".local/state/example-agent");
const LONGEST_TOPIC = 200;

const reportPath = (jobId) => join(STATE, `${encodeURIComponent(jobId)}.json`);

export async function health() {
  await mkdir(STATE, { recursive: true });
  return { ready: true };
}

export function canAccept({ input }) {
  if (input.topic.length <= LONGEST_TOPIC) return { accepted: true };
  return { accepted: false, reason: `The topic is longer than ${LONGEST_TOPIC} characters.` };
}

export async function execute({ jobId, input }, { signal }) {
  if (!effects(jobId)) {
    // This stands for the real work, which is safe to repeat and to abandon.
    await sleep(input.workMs ?? 0, undefined, { signal });
    await file(jobId, { summary: `A report on ${input.topic}.`, receipt: randomBytes(8).toString("hex") });
  }
  return JSON.parse(await readFile(reportPath(jobId), "utf8"));
}

export function effects(jobId) {
  return existsSync(reportPath(jobId)) ? 1 : 0;
}

async function file(jobId, report) {
  const draft = join(STATE, `${report.receipt}.draft`);
  await mkdir(STATE, { recursive: true });
  await writeFile(draft, JSON.stringify(report), { flush: true });
  try {
    await link(draft, reportPath(jobId));
  } catch (error) {
    // Of attempts that overlap, the first to get here files the report, and all return that one.
    if (error.code !== "EEXIST") throw error;
  } finally {
    await rm(draft);
  }
}
