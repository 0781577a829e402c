// Two regular expressions can be written differently and match alike. This looks for a text that tells them apart.
"use strict";
const vm = require("vm");
const { seeded } = require("./chance.cjs");
const { quoted } = require("./inputs.cjs");

const PIECE =
  /\((?:\?(?:<?[=!]|<[^>]*>|[\w-]*:))?|\[(?:\\.|[^\]\\])*\]|\\(?:u\w{4}|x\w\w|[upP]\{[^}]*\}|.)|(?:[*+?]|\{\d+,?\d*\})\??|[^]/gu;
const LETTERS = [...Array.from({ length: 95 }, (_, at) => String.fromCharCode(32 + at)), ..."\0\t\n\réÉЖ中😀٣\xa0"];
const READINGS = {
  ".test(@)": (match) => Boolean(match),
  ".exec(@).slice()": (match) => match,
  ".exec(@).index": (match) => match?.index,
  ".exec(@).groups": (match) => match?.groups,
};
const [MOST_TEXTS, FEWEST_TEXTS, LONGEST_TEXT] = [4000, 30, 5000];
const { below, pick } = seeded(1);
const answers = new Map();
const context = vm.createContext();

// The usual letters, those that the source gives by their codes, and the neighbours of those.
function lettersIn(source) {
  const codes = [...source.matchAll(/\\[ux]\{?([\da-f]{2,5})|[^\0-~]/giu)].map(([letter, digits]) =>
    digits ? parseInt(digits, 16) : letter.codePointAt(0),
  );
  return [
    ...LETTERS,
    ...codes.flatMap((code) => [code && code - 1, code, code + 1].map((at) => String.fromCodePoint(at))),
  ];
}

// A function that makes a text which the pattern is likely to match. It takes `pieces` up to the end of their group.
function maker(pieces, flags, letters) {
  const choices = [[]];
  for (let piece; (piece = pieces.shift()) && piece !== ")";) {
    const parts = choices.at(-1);
    const range = /^\{(\d+)(,?)(\d*)\}/.exec({ "*": "{0,}", "+": "{1,}", "?": "{0,1}" }[piece[0]] ?? piece);
    if (piece === "|") {
      choices.push([]);
    } else if (piece[0] === "(") {
      const inner = maker(pieces, flags, letters);
      parts.push(/[=!]$/.test(piece) ? () => (below(4) ? "" : inner()) : inner);
    } else if (range) {
      const [part, least] = [parts.pop(), Number(range[1])];
      const most = range[2] ? Number(range[3] || least + 3) : least;
      const count = () => Math.min(pick([least, least + 1, most]), most, LONGEST_TEXT);
      parts.push(() => Array.from({ length: count() }, part).join("").slice(0, LONGEST_TEXT));
    } else {
      const pattern = /^\\[1-9k]/.test(piece) ? /./ : new RegExp(`^(?:${piece})$`, flags);
      const fitting = letters.filter((letter) => pattern.test(letter));
      parts.push(() => pick(fitting) ?? "");
    }
  }
  return () => pick(choices).reduce((text, part) => text + part(), "");
}

// Texts near to those that either matches are the likeliest to be matched by only one.
function reading(patterns, count) {
  const letters = lettersIn(patterns.join());
  const makers = patterns.map(({ source, flags }) => maker(source.match(PIECE), flags, letters));
  const texts = Array.from({ length: count }, () => {
    const text = [...pick(makers)()];
    while (!below(2)) {
      const at = pick([0, text.length, below(text.length)]);
      text.splice(at, below(2), pick(["", text[at], pick(text), pick(letters), pick(makers)()]));
    }
    return text.join("");
  });
  for (const text of texts.sort((a, b) => a.length - b.length)) {
    const matches = patterns.map((pattern) => pattern.exec(text));
    for (const [call, read] of Object.entries(READINGS))
      if (new Set(matches.map((match) => JSON.stringify(read(match)))).size > 1)
        return call.replace("@", () => quoted(text));
  }
  return "";
}

// What to write after two patterns in order to see them differ, or nothing. Each is its source and its flags.
function tellingApart(...written) {
  const key = JSON.stringify(written);
  if (!answers.has(key)) {
    const count = Math.max(FEWEST_TEXTS, MOST_TEXTS / (answers.size + 1));
    context.search = () =>
      reading(
        written.map((each) => new RegExp(...each)),
        count,
      );
    try {
      answers.set(key, vm.runInContext("search()", context, { timeout: 2000 }));
    } catch {
      answers.set(key, ".toString()"); // too slow or too unusual to be shown alike
    }
  }
  return answers.get(key);
}

// The same for two results. Each is a table of its patterns, by the field that holds them.
function telling(was = {}, now = {}) {
  for (const field of Object.keys(was).filter((each) => now[each] && `${was[each]}` !== `${now[each]}`)) {
    const call = tellingApart(was[field], now[field]);
    if (call) return field + call;
  }
}

module.exports = { telling };
