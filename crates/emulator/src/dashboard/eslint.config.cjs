// `scripts/test` installs these two, and names their folder in NODE_PATH.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [{ files: ["*.js"], ...js.configs.recommended, languageOptions: { globals: globals.browser } }];
