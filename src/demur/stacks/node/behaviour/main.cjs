// The behaviour diff for JavaScript and TypeScript: reads job.json and writes result.json.
"use strict";
const fs = require("fs");
const { source } = require("./inputs.cjs");
const { job, inTree, matches, own, textOf, unique } = require("./job.cjs");
const { report } = require("./report.cjs");
const { Search } = require("./search.cjs");
const { fieldsOf, typesIn } = require("./types.cjs");
const { variations } = require("./vary.cjs");
const { putOnDisk, recorded, secondsLeft } = require("./versions.cjs");

const ESCAPES = { n: "\n", r: "\r", t: "\t", s: " ", d: "1", w: "a", b: "" };
const unescaped = (text) =>
  text.replace(/\\(?:u\{?([\da-f]{4,5})\}?|x([\da-f]{2})|(.))/gi, (_, wide, narrow, letter) =>
    letter ? (ESCAPES[letter] ?? letter) : String.fromCodePoint(parseInt(wide ?? narrow, 16)),
  );

// The numbers and strings that the code tells apart, those of the changed lines first, and the words `near` the change.
function literalsOf(subject) {
  const [before, after] = [own("old", subject.old_path), inTree(subject.path)].map((file) =>
    textOf(file)
      .split("\n")
      .map((line) => line.trim()),
  );
  const only = (lines, others) => lines.filter((line) => !others.has(line) && !/^(\/?\*|\/\/|import )/.test(line));
  const changed = [...only(before, new Set(after)), ...only(after, new Set(before))];
  const patterns = matches(
    [...changed, ...after.slice(subject.lines?.[0] - 1, subject.lines?.[1])].join("\n"),
    /(?<=^|[(=,:!&|] ?|return )\/(?![/*])((?:\\.|\[(?:\\.|[^\]\n])*\]|[^/\n])+)\//gm,
  );
  const pieces = patterns.flatMap((pattern) =>
    [/(?:\\.|[^|()[\]*+?{}^$\\])+/g, /\\u\w{4}|\\x\w\w|\\.|[^\w|()[\]*+?{}^$]/g].flatMap((part) =>
      matches(pattern, part),
    ),
  );
  const strings = subject.literals
    .filter((text) => /^["'`]/.test(text))
    .flatMap((text) => text.slice(1, -1).split(/\$\{.*?\}/));
  const numbers = subject.literals.map((text) => Number(text.replace(/_|n$/g, ""))).filter(Number.isFinite);
  const mixed = strings
    .flatMap((text, at) => [text, ...pieces.splice(0, at < strings.length - 1 ? 2 : Infinity)])
    .concat(pieces)
    .map(unescaped);
  const codes = numbers.filter(
    (each) => Number.isInteger(each) && each > 8 && each < 0xd800 && /charCodeAt|codePointAt/.test(after.join()),
  );
  const known = new Set(before);
  const near = after.flatMap((line, at) =>
    known.has(line) && before[before.indexOf(line) + 1] === after[at + 1]
      ? []
      : after.slice(Math.max(0, at - 3), at + 2),
  );
  return {
    near: unique(matches([...changed, ...near].join(" "), /\w{4,}/g)),
    numbers,
    words: unique([...mixed, ...codes.map((each) => String.fromCodePoint(each))]).filter(
      (text) => text && text.length < 40,
    ),
  };
}

// What the source says of the inputs: which keys it names, and which slots take only certain values.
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
  const endings = [
    ...closed([...types.fields, ...inline]).map(({ name }) => `.${name}`),
    ...signatures.flatMap(({ of, parameters }) =>
      closed(parameters).map(
        (each) => `${of.replace(".constructor", "").split(".").at(-1)}()${parameters.indexOf(each)}`,
      ),
    ),
  ];
  return {
    isField: (key) => named.has(key),
    isClosed: (slot) => endings.some((ending) => slot.replace(/(\[\])+$/, "").endsWith(ending)),
  };
}

function calls({ path, parts, lines }, { root, steps }) {
  return (
    (root.path === path || !lines || parts.length > 1) && steps.some((step) => step.names.includes(parts.join(".")))
  );
}

// An input that has a word of the change, such as an option's name, is likely to reach it. A rare word says the most.
function likeliestFirst(inputs, words) {
  const rated = inputs.map((input) => ({ input, code: source(input), score: 0 }));
  for (const word of words)
    rated
      .filter(({ code }) => code.replace(/(function|=>).*/, "").includes(word))
      .forEach((each, _, all) => (each.score = Math.max(each.score, 1 / all.length / Math.sqrt(each.code.length))));
  return rated.sort((a, b) => b.score - a.score || a.code.length - b.code.length).map(({ input }) => input);
}

async function main() {
  const search = new Search();
  const replies = await recorded();
  const chains = replies.flatMap((reply) => reply.chain ?? []);
  const signatures = replies.filter((reply) => reply.parameters);
  const shapes = shapesIn(
    replies
      .flatMap((reply) => reply.sources ?? [])
      .map(textOf)
      .join("\n"),
    signatures,
  );
  const inputs = new Map(job.functions.map((subject) => [subject, chains.filter((chain) => calls(subject, chain))]));
  const due = job.functions.filter((subject) => inputs.get(subject).length);
  search.hasHelpers =
    job.functions.some((subject) => subject.changed && !due.includes(subject)) ||
    due.some(({ reaches }) => reaches.length);
  const results = new Map();
  const ran = [];

  // A function with no calls of its own counts as compared if it ran under a caller that was.
  function resultOf(subject) {
    const { path, old_path, name, parts, lines, old_lines } = subject;
    const result = results.get(subject);
    if (result && (!result.problem || !result.problem.endsWith("is not exported"))) return result;
    const header = textOf(own("old", old_path)).split("\n")[old_lines[0] - 1] ?? "";
    const known = /\bfunction[ *]+([\w$]+)/.exec(header)?.[1] ?? parts.findLast((part) => part !== "constructor");
    const hasRun = ran.some(([url, each]) => url.endsWith(`/${old_path}`) && each.split(/[. ]/).at(-1) === known);
    const caller = due.find((each) => each.reaches.includes(name) && results.get(each)?.problem !== "");
    const signature = signatures[job.functions.indexOf(subject)];
    const failure = replies.find((reply) => reply.unloadable === path);
    const reasons = [
      [failure, `its module cannot be loaded (${failure?.reason})`],
      [hasRun || !lines, ""],
      [!signature || (!result && due.includes(subject)) || (caller && !results.has(caller)), "the time ran out"],
      [caller, `its caller ${caller?.name} was not: ${results.get(caller)?.problem}`],
      [
        signature?.isPublic,
        "no test calls it with arguments that can be written down, and its types do not say what it takes",
      ],
      [true, "it is not exported, and no call of an exported function reached it"],
    ];
    return { path, name, calls: 0, problem: reasons.find(([holds]) => holds)[1], ...report(subject, []) };
  }
  const save = () => fs.writeFileSync(own("result.json"), JSON.stringify({ functions: job.functions.map(resultOf) }));

  save();
  for (const [at, subject] of due.entries()) {
    if (secondsLeft() <= 0) break;
    const literals = literalsOf(subject);
    const vary = variations({ inputs: chains, ...shapes, ...literals });
    // A chain that ends on another changed function is left to that one, which would otherwise be reported twice.
    const endsOn = (each, input) => calls(each, { ...input, steps: input.steps.slice(-1) });
    const isOwn = (input) =>
      endsOn(subject, input) || (calls(subject, input) && !due.some((other) => endsOn(other, input)));
    const found = await search.compare(
      likeliestFirst(inputs.get(subject).filter(isOwn), literals.near),
      { ...vary, isOwn },
      secondsLeft() / Math.min(3, due.length - at),
    );
    putOnDisk("new");
    if (!found.problem) ran.push(...found.ran);
    results.set(subject, {
      path: subject.path,
      name: subject.name,
      calls: found.calls,
      problem: found.problem,
      ...report(subject, found.differences),
    });
    save();
  }
  search.stop();
}

main();
