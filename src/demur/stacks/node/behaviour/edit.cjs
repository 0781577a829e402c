// What the edited lines say of the inputs on which a function's versions may differ.
"use strict";
const { job, inTree, matches, own, textOf, unique } = require("./job.cjs");

// Code that begins or ceases to look for such a value is meant to get it, whatever the tests pass.
const SOUGHT = [
  [/[!=]== null\b/g, ["null"]],
  [/[!=]== (undefined\b|["']undefined)/g, ["undefined"]],
  [/[!=]= null\b|\?\?|\?\.\D|\bisNil/g, ["null", "undefined"]],
  [/NaN|Finite|Infinity|Integer|isValid\b/g, ["NaN", "Infinity", "-Infinity", "1.5", "new Date(NaN)"]],
  [/["']string["']|isString/g, ['""', '"a"', '"1"']],
  [/["']number["']|isNumber/g, ["0", "1"]],
  [/["']boolean["']|isBoolean/g, ["true", "false"]],
  [/["']bigint["']/g, ["1n"]],
  [/["']function["']|isFunction/g, ["() => {}"]],
  [/["']object["']|is(Plain)?Object/g, ["{}", "null", "[]", "Object.create(null)"]],
  [/isArray|instanceof Array/g, ["[]", '["a"]', "[1, 2]"]],
  [/instanceof Date|isDate/g, ["new Date(0)"]],
  [/instanceof (Map|Set)/g, ["new Map([[1, 2]])", "new Set([1])"]],
];
const INHERITED = /hasOwn|__proto__|Object\.create\(null|\bnew Map\b|["\w] in \w/;

const isCode = (file) => /\.[cm]?[jt]sx?$/.test(file);

function rowsOf(file) {
  const rows = textOf(file)
    .split("\n")
    .map((text, at) => ({ text: text.trim(), line: at + 1 }))
    .filter(({ text }) => text && !/^(\/\/|\/?\*)/.test(text));
  return rows.map((row, at) => ({ ...row, pair: `${rows[at - 1]?.text}\n${row.text}` }));
}

// The rows that one version has and the other lacks, and those that follow a gap. Other functions' rows are left out.
function editedRows(subject) {
  const [old, now] = [own("old", subject.old_path), inTree(subject.path)].map(rowsOf);
  const others = job.functions.filter(
    (each) => each.path === subject.path && each !== subject && !subject.reaches.includes(each.name),
  );
  const only = (rows, theirs, span) => {
    const [texts, pairs] = ["text", "pair"].map((key) => new Set(theirs.map((row) => row[key])));
    const isOthers = ({ line }) => others.some((each) => each[span]?.[0] <= line && line <= each[span][1]);
    return rows
      .filter((row) => !pairs.has(row.pair) && !isOthers(row))
      .map((row) => ({ ...row, isNew: !texts.has(row.text) }));
  };
  return [only(old, now, "old_lines"), only(now, old, "lines")];
}

// The letters that only one text writes by their numbers, as at the ends of a range, and their neighbours.
function escapedLetters(text, other) {
  const [own, theirs] = [text, other].map((each) => matches(each, /\\(?:u\{?|x)([\da-f]{2,5})/gi));
  return own
    .flatMap((hex) => (theirs.includes(hex) ? [] : [-1, 0, 1].map((step) => parseInt(hex, 16) + step)))
    .filter((point) => point >= 0 && (point < 0xd800 || point > 0xdfff))
    .map((point) => String.fromCodePoint(point));
}

function editOf(subject) {
  const [removed, added] = editedRows(subject);
  // With no edit in its own file, it uses a constant that another file changes.
  const elsewhere = () => job.old.filter(isCode).map((path) => editedRows({ path, old_path: path, reaches: [] }));
  const edits = removed.length || added.length ? [[removed, added]] : elsewhere();
  const [before, after] = [0, 1].map((side) =>
    edits.flatMap((edit) => edit[side].flatMap((row) => (row.isNew ? row.text : []))).join("\n"),
  );
  const text = `${before}\n${after}`;
  const inherited = INHERITED.test(text) ? ["__proto__", "constructor", "toString", "hasOwnProperty"] : [];
  const statements = [...job.statements.keys()].filter(
    (number) =>
      !job.statements[number].is_old && [subject.name, ...subject.reaches].includes(job.statements[number].function),
  );
  const isIn = (number) => job.statements[number].path === subject.path;
  const isAtAGap = (number) =>
    added.some(
      ({ line }) => statements.findLast((each) => isIn(each) && job.statements[each].lines[0] <= line) === number,
    );
  return {
    // Those of the function itself, and those at which it or what it calls was edited.
    own: statements.filter((number) => isIn(number) && job.statements[number].function === subject.name),
    targets: statements.filter((number) => job.statements[number].changed || isAtAGap(number)),
    names: unique([...matches(text, /["']([^"'\n]{2,40})["']/g), ...matches(text, /[a-z_$][\w$]{2,}/gi)]),
    sought: SOUGHT.flatMap(([pattern, values]) =>
      matches(before, pattern).length === matches(after, pattern).length ? [] : values,
    ),
    words: [...inherited, ...escapedLetters(before, after), ...escapedLetters(after, before)],
    keys: unique([...inherited, ...matches(text, /\w\??\.([a-z_$][\w$]*)\b(?!\()/gi)]),
  };
}

module.exports = { editOf };
