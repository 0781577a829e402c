// The behaviour diff for JavaScript and TypeScript: reads job.json and writes result.json.
"use strict";
const fs = require("fs");
const { source } = require("./inputs.cjs");
const { job, matches, own, textOf } = require("./job.cjs");
const { report } = require("./report.cjs");
const { Search } = require("./search.cjs");
const { fieldsOf, typesIn } = require("./types.cjs");
const { variations } = require("./vary.cjs");
const { putOnDisk, recorded, secondsLeft } = require("./versions.cjs");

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
    const vary = variations({ inputs: chains, ...shapes, ...subject.dictionary });
    // A chain that ends on another changed function is left to that one, which would otherwise be reported twice.
    const endsOn = (each, input) => calls(each, { ...input, steps: input.steps.slice(-1) });
    const isOwn = (input) =>
      endsOn(subject, input) || (calls(subject, input) && !due.some((other) => endsOn(other, input)));
    const found = await search.compare(
      likeliestFirst(inputs.get(subject).filter(isOwn), subject.dictionary.near),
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
      ran: found.problem ? [] : found.statements,
      ...report(subject, found.differences),
    });
    save();
  }
  search.stop();
}

main();
