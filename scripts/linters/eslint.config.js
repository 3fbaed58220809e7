import js from "@eslint/js";
import globals from "globals";

// Scripts under crates/ run in the console's pages. All others run in Node.js.
export default [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "always", { null: "ignore" }], "no-var": "error", "prefer-const": "error" } },
  { ignores: ["crates/**"], languageOptions: { globals: globals.node } },
  {
    files: ["crates/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names and texts must stay text: build elements with h() from dom.js.",
        })),
      ],
    },
  },
];
