// What happened to one message, in order: each write of a part, its answer and its report.

import { h } from "./dom.js";
import { capitalise, duration, moment } from "./format.js";
import { explain, language, t } from "./language.js";
import { STATUSES } from "./statuses.js";

/**
 * @import { Message } from "./message.js"
 * @typedef {"awaited" | "accepted" | "refused" | "unknown"} Outcome
 * @typedef {Record<"part" | "attempt", number> & Record<"gateway" | "written_at", string>
 *   & {outcome: Outcome}
 *   & Record<"gateway_id" | "answered_at" | "error" | "report" | "reported_at" | "raw_report", string | null>} Submission
 * @typedef {{time: string, tone: import("./widgets.js").Tone, title: string, details?: (string | null)[]}} Step
 */

/** @type {Record<Outcome, {tone: import("./widgets.js").Tone, words: (gateway: string) => string}>} */
const OUTCOMES = {
  awaited: { tone: "neutral", words: (gateway) => t`awaiting an answer from ${gateway}` },
  accepted: { tone: "busy", words: (gateway) => t`accepted by ${gateway}` },
  refused: { tone: "bad", words: (gateway) => t`refused by ${gateway}` },
  unknown: { tone: "warn", words: (gateway) => t`never answered by ${gateway}` },
};

/**
 * @param {Message} message
 * @param {Submission[]} submissions
 */
export function timeline(message, submissions) {
  /** @type {Step[]} */
  const steps = [
    { time: message.created_at, tone: "neutral", title: t`Stored` },
    ...submissions.flatMap((submission) => stepsOf(submission, message.parts)),
  ];
  // The other endings are an answer or a report, which have their own steps.
  if (message.finished_at && ["failed", "expired", "canceled", "unknown"].includes(message.status)) {
    const { tone, label } = STATUSES[message.status];
    steps.push({ time: message.finished_at, tone, title: t`Ended as ${label.toLowerCase()}` });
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
  // In Chinese the sentence begins with the gateway's name, which must keep its case.
  const alone = language === "en" ? capitalise : String;
  const ofPart = (/** @type {string} */ event) => (parts > 1 ? t`Part ${part} of ${parts} ${event}` : alone(event));
  const took = answered && duration((Date.parse(answered) - Date.parse(written)) / 1000);
  const id = submission.gateway_id && t`The gateway's id is ${submission.gateway_id}`;
  /** @type {Step[]} */
  const steps = [{
    time: written,
    tone: OUTCOMES[outcome].tone,
    title: ofPart(OUTCOMES[outcome].words(gateway)),
    details: [
      took ? t`Attempt ${attempt}, answered in ${took}` : t`Attempt ${attempt}`,
      submission.error && capitalise(explain(submission.error)),
      id,
    ],
  }];
  if (report && submission.reported_at) {
    steps.push({
      time: submission.reported_at,
      tone: report === "delivered" ? "good" : "bad",
      title: ofPart(report === "delivered" ? t`reported delivered` : t`reported undelivered`),
      details: [submission.raw_report],
    });
  }
  return steps;
}
