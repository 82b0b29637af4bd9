import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["assets/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["prelude.js"], languageOptions: { sourceType: "script" } },
  { files: ["client.mjs"], languageOptions: { globals: globals.node } },
];
