import js from "@eslint/js";

export default [
  js.configs.recommended,
  // `no-undef` is off because tsc checks the globals, including those that the page's scripts share.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-eval": "error" } },
  {
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  },
];
