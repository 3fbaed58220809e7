// What happened to one message, in order: each write of a part, its answer and its report.

import { h } from "./dom.js";
import { capitalise, duration, moment } from "./format.js";
import { STATUSES } from "./statuses.js";

/**
 * @import { Message } from "./message.js"
 * @typedef {Record<"part" | "attempt", number> & Record<"gateway" | "written_at", string>
 *   & {outcome: keyof typeof OUTCOMES}
 *   & Record<"gateway_id" | "answered_at" | "error" | "report" | "reported_at" | "raw_report", string | null>} Submission
 * @typedef {{time: string, tone: import("./widgets.js").Tone, title: string, details?: (string | null)[]}} Step
 */

const OUTCOMES = /** @type {const} */ ({
  awaited: { tone: "neutral", words: "awaiting an answer from" },
  accepted: { tone: "busy", words: "accepted by" },
  refused: { tone: "bad", words: "refused by" },
  unknown: { tone: "warn", words: "never answered by" },
});

/**
 * @param {Message} message
 * @param {Submission[]} submissions
 */
export function timeline(message, submissions) {
  /** @type {Step[]} */
  const steps = [
    { time: message.created_at, tone: "neutral", title: "Stored" },
    ...submissions.flatMap((submission) => stepsOf(submission, message.parts)),
  ];
  // The other endings are an answer or a report, which have their own steps.
  if (message.finished_at && ["failed", "expired", "canceled", "unknown"].includes(message.status)) {
    const { tone, label } = STATUSES[message.status];
    steps.push({ time: message.finished_at, tone, title: `Ended as ${label.toLowerCase()}` });
  }
  steps.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  return h("ol.timeline", {}, steps.map(({ time, tone, title, details = [] }) =>
    h(`li.step.${tone}`, {},
      h("header", {}, h("h3", {}, title), h("time", { datetime: time }, moment(time))),
      details.map((detail) => detail && h("p", {}, detail)))));
}

/**
 * @param {Submission} submission
 * @param {number} parts
 * @returns {Step[]}
 */
function stepsOf(submission, parts) {
  const { part, attempt, gateway, outcome, report, written_at: written, answered_at: answered } = submission;
  const subject = parts > 1 ? `Part ${part} of ${parts} ` : "";
  const took = answered && `, answered in ${duration((Date.parse(answered) - Date.parse(written)) / 1000)}`;
  const id = submission.gateway_id && `The gateway's id is ${submission.gateway_id}`;
  /** @type {Step[]} */
  const steps = [{
    time: written,
    tone: OUTCOMES[outcome].tone,
    title: capitalise(`${subject}${OUTCOMES[outcome].words} ${gateway}`),
    details: [`Attempt ${attempt}${took ?? ""}`, submission.error && capitalise(submission.error), id],
  }];
  if (report && submission.reported_at) {
    steps.push({
      time: submission.reported_at,
      tone: report === "delivered" ? "good" : "bad",
      title: capitalise(`${subject}reported ${report}`),
      details: [submission.raw_report],
    });
  }
  return steps;
}
