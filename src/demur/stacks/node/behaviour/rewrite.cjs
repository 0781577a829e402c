// Edits to a module's text that let its calls be recorded. It is also a hook for Node's loader of ES modules.
"use strict";
const { fileURLToPath } = require("url");
const { isOwnCode, matches } = require("./job.cjs");

const RUNNER = `["'](?:node:test|vitest|@jest/globals|bun:test|mocha|ava|tape?|uvu)["']`;
const STAND_IN = "globalThis.__demur.runner";

// A test file gets the stand-in in place of its runner.
function before(text) {
  const declare = (_, names) => {
    const patterns = names
      .replace(/\* as |\btype /g, "")
      .replace(/ as /g, ": ")
      .match(/\{[^}]*\}|[\w$]+/g);
    return `var ${patterns.map((pattern) => `${pattern} = ${STAND_IN}`).join(", ")}`;
  };
  return text
    .replace(new RegExp(`^import (?!type )([\\w$\\s,{}*]+?)from\\s*${RUNNER}`, "gm"), declare)
    .replace(new RegExp(`\\brequire\\(${RUNNER}\\)`, "g"), STAND_IN);
}

// The module ends by handing over its exports, and a way to read and replace its top-level variables.
function after(code, file, exports = "module.exports", holder = "module") {
  const text = code.replace(/^(export )?const /gm, "$1let ");
  const names = matches(text, /^(?:export )?(?:default )?(?:async )?(?:function[ *]+|class |let |var )([\w$]+)/gm);
  const scope = "function () { return eval(arguments[0]); }";
  return `${text}\n;globalThis.__demur.loaded(${JSON.stringify(file)}, ${exports}, ${holder}, ${JSON.stringify(names)}, ${scope});`;
}

async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.startsWith("file:") || !/^module/.test(loaded.format) || !isOwnCode(fileURLToPath(url))) return loaded;
  const unnamed = /^export default (?!(async )?function[ *]+[\w$]|class (?!extends)[\w$])/m;
  const text = before(String(loaded.source)).replace(unnamed, "export { __default as default };\nlet __default = ");
  return {
    ...loaded,
    source: after(`${text}\nimport * as __self from ${JSON.stringify(url)};`, fileURLToPath(url), "__self", "{}"),
  };
}

module.exports = { before, after, load };
