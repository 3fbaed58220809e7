// The catalogues against the sources, so that a new or reworded sentence cannot stay untranslated.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

const CONSOLE = "crates/shiftwork-console/web";
const SERVICE = "crates/shiftwork-sms/src/pages";
const PLACEHOLDER = /\{\w+\}/g;

/**
 * @param {string} folder
 * @param {string} extension
 */
function sources(folder, extension) {
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(extension));
  return files.map((name) => readFileSync(join(folder, name), "utf8")).join("\n");
}

/** @param {string} folder */
function sentencesIn(folder) {
  const source = sources(folder, ".js");
  const tagged = [...source.matchAll(/\bt`([^`]*)`/g)].map(([, text]) => {
    let index = 0;
    return text.replace(/\$\{[^}]*\}/g, () => `{${index++}}`);
  });
  const nouns = [...source.matchAll(/plural\([^"]*"([^"]*)"\)/g)].map(([, noun]) => `{0} ${noun}s`);
  return [...new Set([...tagged, ...nouns])];
}

/** @type {Record<"words" | "causes" | "reworded", Record<string, string>>[]} */
const [own, service] = [join(CONSOLE, "console.json"), join(SERVICE, "service.json")]
  .map((path) => ({ reworded: {}, ...JSON.parse(readFileSync(path, "utf8")) }));

test("every sentence of the pages has its Chinese", () => {
  const missing = (/** @type {string} */ folder, /** @type {object} */ words) => {
    const known = new Set(Object.keys(words).map((key) => key.toLowerCase()));
    return sentencesIn(folder).filter((sentence) => !known.has(sentence.toLowerCase()));
  };
  assert.deepEqual(missing(CONSOLE, own.words), []);
  assert.deepEqual(missing(SERVICE, { ...own.words, ...service.words }), []);
});

test("a translation uses only values that its sentence has", () => {
  for (const [key, text] of [own, service].flatMap(Object.values).flatMap(Object.entries)) {
    for (const [placeholder] of text.matchAll(PLACEHOLDER)) assert.ok(key.includes(placeholder), `${key}: ${text}`);
  }
});

test("no cause is caught by a more general one that stands before it", () => {
  for (const section of /** @type {const} */ (["causes", "reworded"])) {
    const keys = [own, service].flatMap((catalogue) => Object.keys(catalogue[section]));
    const escaped = keys.map((key) => key.split(PLACEHOLDER).map((piece) => piece.replace(/[^\w ]/g, "\\$&")));
    const patterns = escaped.map((pieces) => new RegExp(`^${pieces.join(".*")}$`));
    for (const key of keys) assert.equal(keys[patterns.findIndex((it) => it.test(key.replace(PLACEHOLDER, "7")))], key);
  }
});

test("every cause is still one that the program gives", () => {
  const crates = ["shiftwork", "shiftwork-call", "shiftwork-carrier", "shiftwork-console", "shiftwork-sms"];
  const source = crates.map((name) => sources(`crates/${name}/src`, ".rs")).join("\n").replace(/\\\n\s*/g, "");
  const keys = [own, service].flatMap(({ causes, reworded }) => Object.keys({ ...causes, ...reworded }));
  assert.deepEqual(keys.filter((key) => key.split(PLACEHOLDER).some((piece) => !source.includes(piece))), []);
});
