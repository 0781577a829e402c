// What the source says of a function's parameters: TypeScript's types, JSDoc's, default values, or how they are used.
"use strict";
const { matches } = require("./job.cjs");

const SAMPLES = [
  [/^string$/i, ['"a"', '"Hello big world"', '"12"']],
  [/^(number|[A-Z])$/i, ["1", "2", "10"]],
  [/^bigint$/, ["1n", "10n"]],
  [/^boolean$/i, ["true", "false"]],
  [/^Date$/, ['new Date("2024-01-31T00:00:00Z")', 'new Date("2023-06-15T12:30:00Z")']],
  [/^(Buffer|Uint8Array)$/, ['Buffer.from("ab")']],
];
const OPTIONS = "(?:\\w*(?:[oO]pt(?:ion)?s|[cC]onfig|[sS]ettings)|opt)";
const LITERAL = /^(null|undefined|true|false|-?[\d.]+|"[^"]*"|'[^']*')$/;
const USES = {
  string:
    "@\\.(split|trim\\w*|to(Lower|Upper)Case|replace(All)?|(starts|ends)With|char(Code)?At|pad(Start|End)|match|substring)\\(",
  number: "@ ([-*/%] |[<>]=? -?\\d)|( [-*/%] |Math\\.\\w+\\()@(?![.[(])",
};

// Splits at the separators outside brackets and strings, and stops at a bracket that closes what it did not open.
function split(text, separators) {
  const parts = [""];
  let depth = 0;
  for (const [token] of text.matchAll(/\/\/.*|\/\*[^]*?\*\/|"[^"\n]*"|'[^'\n]*'|=>|\s*\n\s*\||[^]/g)) {
    if (/^\/[/*]/.test(token)) continue;
    depth += "([{<".includes(token) - ")]}>".includes(token);
    if (depth < 0) break;
    if (depth === 0 && separators.includes(token.trim() || token)) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim()).filter(Boolean);
}

function declaration(text) {
  const [left, initial] = split(text.replace(/^(@\w+\([^)]*\)\s*|(public|private|protected|readonly)\s+)+/, ""), ["="]);
  const [name = "", ...type] = split(left ?? "", [":"]);
  const implied =
    /^(["'].*|-?[\d.]+|true|false)$/.test(initial) &&
    (/^["']/.test(initial) ? "string" : isNaN(initial) ? "boolean" : "number");
  return {
    name: name.replace(/^\.\.\.|\?$/g, ""),
    type: type.join(":") || implied,
    isOptional: name.endsWith("?") || Boolean(initial),
    isRest: name.startsWith("..."),
  };
}

const fieldsOf = (body) => split(body, [";", ",", "\n"]).map(declaration);

// The parameters of the function whose definition starts at an offset.
function parametersAt(text, offset) {
  const [, lone, rest] = /^(?:\s*@.*\n)*[^(]*?(?:([\w$]+)\s*=>|\()([^]*)/.exec(text.slice(offset)) ?? [];
  if (rest === undefined) return [];
  const comment = /\/\*\*(?:(?!\*\/)[^])*\*\/\s*$/.exec(text.slice(Math.max(0, offset - 3000), offset))?.[0] ?? "";
  const body = rest.split(/\n\S/)[0];
  return (lone ? [lone] : split(rest, [","]))
    .map(declaration)
    .filter(({ name }) => name !== "this")
    .map((parameter) => {
      const name = parameter.name.replace(/\W/g, "\\$&");
      const [, documented, bracket] = new RegExp(`@param\\s+\\{(.+)\\}\\s+(\\[?)${name}(?![\\w.])`).exec(comment) ?? [];
      const used = Object.keys(USES).find((type) =>
        new RegExp(USES[type].replaceAll("@", () => `(?<![\\w.])${name}\\b`)).test(body),
      );
      return {
        ...parameter,
        type: parameter.type || documented || used,
        isOptional: parameter.isOptional || Boolean(bracket),
      };
    });
}

// `sources` is the text in which named types are looked up.
function typesIn(sources) {
  function definition(name) {
    const found =
      /^\w+$/.test(name) &&
      new RegExp(`\\b(type|interface|enum) ${name}\\b(?:<[^>]*>)?\\s*(?:=\\s*|(?=\\{))`).exec(sources);
    if (!found) return null;
    const [text] = split(sources.substr(found.index + found[0].length, 5000), [";", "\n"]);
    if (found[1] !== "enum") return text;
    let next = 0;
    const values = split(text.slice(1), [","]).map((member) => split(member, ["="])[1] ?? next);
    return values.map((value, at) => (next = value === 0 && at ? Number(next) + 1 : value)).join(" | ");
  }

  // Each is source text. There are none for a type that is not understood.
  function samples(given, depth = 0) {
    const options = depth < 5 ? split(given || "", ["|"]) : [];
    if (options.length !== 1) return options.flatMap((option) => samples(option, depth));
    const type = options[0].replace(/^readonly /, "");
    const of = (inner) => samples(inner, depth + 1);
    const [, generic, inner] = /^(?:Readonly(?=\w))?(\w+)\.?<([^]*)>$/.exec(type) ?? /^()([^]*)\[\]$/.exec(type) ?? [];
    if (inner) {
      const items = of(split(inner, [","]).at(-1));
      const entries = items.map((item, at) => `["${"abc"[at % 3]}", ${item}]`);
      const isKeyed = /^string\s*,/.test(inner);
      const lists = { "": `[${items}]`, Array: `[${items}]`, Iterable: `[${items}]`, Set: `new Set([${items}])` };
      const maps = { Map: `new Map([${entries}])`, Record: `Object.fromEntries([${entries}])` };
      if (["Readonly", "Partial", "Required"].includes(generic)) return items;
      return items.length ? [lists[generic] ?? (isKeyed ? maps[generic] : null) ?? []].flat() : [];
    }
    if (type.startsWith("{"))
      return rows(fieldsOf(type.slice(1)), depth + 1).map(
        (row) => `{ ${row.map(([field, value]) => `${field.name}: ${value}`)} }`,
      );
    if (type.startsWith("["))
      return rows(
        split(type.slice(1), [","]).map((each) => ({ type: each })),
        depth + 1,
      ).map((row) => `[${row.map(([, value]) => value)}]`);
    if (type.startsWith("(")) return split(type, ["=>"]).length > 1 ? [] : of(type.slice(1, -1));
    return LITERAL.test(type) ? [type] : (SAMPLES.find(([pattern]) => pattern.test(type))?.[1] ?? of(definition(type)));
  }

  // A few ways to give each field or parameter a value, as [field, value] pairs. The first leaves out what is optional.
  function rows(fields, depth = 0) {
    const choices = fields.map((field) => samples(field.type, depth));
    if (fields.some((field, at) => !field.isOptional && !choices[at].length)) return [];
    return Array.from({ length: Math.min(12, Math.max(3, ...choices.map((each) => each.length + 1))) }, (_, row) =>
      fields.flatMap((field, at) =>
        field.isOptional && !(row && choices[at].length) ? [] : [[field, choices[at][(row + at) % choices[at].length]]],
      ),
    );
  }

  // Whether only certain values belong to the type, as with an enum or a union of literals.
  const isClosed = (type) =>
    Boolean(type) &&
    !/\b(string|number|bigint|boolean|any|unknown|object|mixed|date|array|[A-Z])\b|\*/i.test(
      type.replace(/\w+/g, (word) => definition(word) ?? word).replace(/(["']).*?\1/g, ""),
    );
  const fields = matches(sources, /\b(?:interface \w+[^{\n]*|type \w+[^=\n]*=\s*)\{(?=([^]{0,5000}))/g).flatMap(
    fieldsOf,
  );
  return { samples, rows, isClosed, fields };
}

module.exports = { OPTIONS, parametersAt, typesIn, fieldsOf, split };
