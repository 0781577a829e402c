// What the source says of the inputs: which keys it names, which are options, and which slots take only certain values.
"use strict";
const { matches, unique } = require("./job.cjs");
const { OPTIONS, fieldsOf, typesIn } = require("./types.cjs");

const LITERAL = `(true|false|-?[\\d.]+|"[^"\\n]*"|'[^'\\n]*')`;
const TYPE_NAME = /^.(undefined|string|number|boolean|function|object).$/;

function shapesIn(sources, signatures) {
  const types = typesIn(sources);
  const code = sources.replace(/^\s*(\/\/|\/?\*).*/gm, "");
  const named = new Set(
    [/\.([\w$]+)/g, /[{,]\s*([\w$]+)(?=\s*[,}:=?])/g, /["']([\w$-]+)["']/g].flatMap((pattern) =>
      matches(code, pattern),
    ),
  );
  const closed = (declared) => declared.filter(({ type }) => types.isClosed(type));
  const inline = signatures.flatMap(({ parameters }) =>
    parameters.flatMap(({ type }) => (/^\{/.test(type) ? fieldsOf(type.slice(1)) : [])),
  );
  const fields = [...types.fields, ...inline];
  const endings = [
    ...closed(fields).map(({ name }) => `.${name}`),
    ...signatures.flatMap(({ of, parameters }) =>
      closed(parameters).map(
        (each) => `${of.replace(".constructor", "").split(".").at(-1)}()${parameters.indexOf(each)}`,
      ),
    ),
  ];

  // As source text: what its type allows, else what the code sets it to or compares it with, else a flag's values.
  function valuesOf(key) {
    const typed = fields.flatMap(({ name, type }) => (name === key ? types.samples(type) : []));
    const pattern = new RegExp(`\\b${key}\\s*(?:[!=]==?|[:=]|\\|\\||\\?\\?)\\s*${LITERAL}`, "g");
    const given = matches(code, pattern).filter((each) => !TYPE_NAME.test(each));
    const isFlag =
      given.some((each) => /^(true|false)/.test(each)) ||
      (!given.length && new RegExp(`(if \\(|&& |!)!?[\\w.?]*\\b${key}(\\)| &&| \\|\\|)|\\b${key} \\? `).test(code));
    return unique(typed.length ? typed : [...given, ...(isFlag ? ["true", "false"] : [])]);
  }
  const unpacked = matches(code, new RegExp(`\\{([^{}]*)\\}\\s*(?:=|:)\\s*(?:this\\.)?${OPTIONS}`, "g"));
  const optionKeys = unique([
    ...matches(code, new RegExp(`\\b${OPTIONS}\\??\\.(\\w+)\\b(?!\\()`, "g")),
    ...unpacked.flatMap((body) => fieldsOf(body).map(({ name }) => name)),
  ]).filter((key) => /^\w+$/.test(key));
  return {
    isField: (key) => named.has(key),
    isClosed: (slot) => endings.some((ending) => slot.replace(/(\[\])+$/, "").endsWith(ending)),
    options: new Map(optionKeys.map((key) => [key, valuesOf(key)])),
  };
}

module.exports = { shapesIn };
