// English and Simplified Chinese. The pages are written in English, which is also the key to the Chinese.

/**
 * In a key, `{0}` stands for a value, and `{cause}` for a sentence that has a key of its own.
 * The first cause that fits is used.
 * @typedef {object} Catalogue
 * @property {Record<string, string>} words The Chinese for what the pages say.
 * @property {Record<string, string>} causes The Chinese for what the program says.
 * @property {Record<string, string>} [reworded] English for a page, where the program's names a flag.
 */

const CHOICE = "shiftwork-language";
const PLACEHOLDER = /\{(\w+)\}/g;

const preferred = [localStorage.getItem(CHOICE), ...navigator.languages].find((tag) => /^(en|zh)\b/.test(tag ?? ""));
export const language = preferred?.startsWith("zh") ? "zh-Hans" : "en";

/** @type {Map<string, string>} By keys in lower case. */
const words = new Map();
/** @type {[RegExp, string][]} */
const causes = [];

/** @param {string} file A catalogue among the console's files. */
export async function loadCatalogue(file) {
  /** @type {Catalogue} */
  const catalogue = await (await fetch(`console/${file}`)).json();
  if (language !== "en") {
    for (const [key, text] of Object.entries(catalogue.words)) words.set(key.toLowerCase(), text);
  }
  for (const [key, text] of Object.entries(language === "en" ? catalogue.reworded ?? {} : catalogue.causes)) {
    const pattern = key.replace(/[.*+?^$()|[\]\\]/g, "\\$&").replace(PLACEHOLDER, "(?<_$1>.*?)");
    causes.push([new RegExp(`^${pattern}$`, "s"), text]);
  }
}

export function switchLanguage() {
  localStorage.setItem(CHOICE, language === "en" ? "zh" : "en");
  location.reload();
}

/**
 * A tag for the pages' own sentences.
 * @param {TemplateStringsArray} pieces
 * @param {unknown[]} values
 */
export function t(pieces, ...values) {
  return translate(pieces.reduce((key, piece, index) => `${key}{${index - 1}}${piece}`), ...values);
}

/**
 * The same for a key that is known only when the page runs, such as a status.
 * @param {string} key
 * @param {unknown[]} values
 */
export function translate(key, ...values) {
  return (words.get(key.toLowerCase()) ?? key).replace(PLACEHOLDER, (_, index) => String(values[index]));
}

/**
 * A sentence from the program. One that no catalogue has, such as a carrier's own, stays as it is.
 * @param {string} sentence
 * @returns {string}
 */
export function explain(sentence) {
  for (const [pattern, text] of causes) {
    const found = pattern.exec(sentence);
    const fill = (/** @type {string} */ _, /** @type {string} */ name) => {
      const value = found?.groups?.[`_${name}`] ?? "";
      return name === "cause" ? explain(value) : value;
    };
    if (found) return text.replace(PLACEHOLDER, fill);
  }
  return sentence;
}

document.documentElement.lang = language;
await loadCatalogue("console.json");
