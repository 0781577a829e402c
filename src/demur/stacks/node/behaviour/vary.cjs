// Makes other inputs from known ones, and smaller ones from one that shows a difference. Both keep to the shapes that
// the known inputs have, since two versions may do as they like with an input that the function was never meant for.
//
// A slot is a place in a call that always means the same, such as `total()0[].price`.
"use strict";
const { seeded } = require("./chance.cjs");
const { nodeOf, source } = require("./inputs.cjs");
const { unique } = require("./job.cjs");

const NUMBERS = [0, 1, -1, 2, 3, 7, 10, 100, 255, 256, 1000, -100, 65536, 2 ** 31, Number.MAX_SAFE_INTEGER];
const FRACTIONS = [0.5, -0.5, 0.1, 1.005, 1.5, 2.5, -1.5, 0.001];
const WORDS = [
  ...` \n\t.,-_/\\:;=&?#%+@*$"'()[]{}<>aZ01éßİЖ中😀٣\xa0`,
  "  ",
  "\r\n",
  "..",
  "//",
  "[]",
  "%20",
  "$&",
  "10",
  "-1",
  "1.5",
  "12345678901234567890",
  "00",
  "0x1f",
  "1e3",
  "aB",
  "true",
  "false",
  "null",
];
const CLASSES = [
  "0123456789",
  "abcdefghijklmnopqrstuvwxyz",
  "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
  " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
];
const DATES = ["2024-02-29", "2023-12-31T23:59:59.999Z", "2021-01-01", "2023-01-31T12:00Z", "1969-12-31", "0099-06-01"];
const NO_DATA = /^(\.\.?\/\w.*|function|object|string|number|boolean|undefined)$|[a-z]+ [a-z]+ [a-z]/; // paths, types, messages
const DAY = 86_400_000;
const TOKEN = /[\p{L}\d]+|[^]/gu;

const replaced = (items, at, ...others) => [...items.slice(0, at), ...others, ...items.slice(at + 1)];
const withKey = (node, key, item, at = node.keys.includes(key) ? node.keys.indexOf(key) : node.keys.length) => ({
  ...node,
  keys: replaced(node.keys, at, key),
  items: replaced(node.items, at, item),
});
const memoized =
  (compute, known = new Map()) =>
  (key) =>
    known.get(key) ?? known.set(key, compute(key)).get(key);
const aside = (step) => ({ ...step, aside: true });
const without = (node, at) => ({
  ...node,
  items: replaced(node.items, at),
  keys: node.keys && replaced(node.keys, at),
});

// `known` has the `inputs`, and what shapes.cjs reads from the source.
function variations(known) {
  const { below, pick, pickEarly } = seeded(1);
  let code; // the `words`, `numbers`, `near`, `edit` and `isMethod` of the function in hand
  let ownWords; // those of the input in hand, since a fault often needs the same word in two places
  const seen = new Map();
  const seenAt = (slot) => seen.get(slot) ?? [];
  const isMixed = (node) => node.items.length < 5 && unique(node.items.map((item) => item.type)).length > 1;

  // Each node with its slot, and a function that gives the whole input with another node in its place.
  function places(node, slot = "", put = (whole) => whole, all = []) {
    all.push({ node, slot, put });
    for (const [at, step] of (node.steps ?? []).entries()) {
      const into = (args) => put({ ...node, steps: replaced(node.steps, at, { ...step, args }) });
      if (step.args) places(step.args, `${step.name ?? (at ? `${node.root.name}()` : node.root.name)}()`, into, all);
    }
    for (const [at, item] of (node.items ?? []).entries()) {
      const key = node.keys && (known.isField(node.keys[at]) ? `.${node.keys[at]}` : ".*");
      const inner = key ?? (node.type !== "array" ? at : isMixed(node) ? `[${at}]` : "[]");
      const into = (other) => put({ ...node, items: replaced(node.items, at, other) });
      places(item, inner === ".*" && slot.endsWith(inner) ? slot : slot + inner, into, all);
    }
    return all;
  }
  for (const { node, slot } of known.inputs.flatMap((input) => places(input)))
    (seen.get(slot) ?? seen.set(slot, []).get(slot)).push(node);
  for (const [slot, nodes] of seen)
    seen.set(
      slot,
      unique(nodes, (node) => (node.type === "arguments" ? node.items.map(source).join() : source(node))),
    );

  const byType = memoized((slot) => memoized((type) => seenAt(slot).filter((other) => other.type === type)));
  const alike = (node, slot) => byType(slot)(node.type);
  const takesAnything = memoized((slot) => unique(seenAt(slot).map((node) => node.type)).length > 3);
  const holdsAnything = memoized((slot) =>
    alike({ type: "object" }, slot).some((node) => !node.keys.every(known.isField)),
  );
  const hasDataKey = (node, at = 0) => node.keys?.length > at && !known.isField(node.keys[at]);
  function isTuple(node, slot) {
    const others = alike(node, slot);
    const isFixed =
      node.items.length === 2 &&
      others.length > (slot.endsWith("]") ? 0 : 2) &&
      others.every((other) => other.items.length === 2);
    return isFixed || isMixed(node);
  }
  function canDrop(node, slot, at) {
    if (node.type === "array") return !isTuple(node, slot);
    if (node.type === "arguments")
      return at === node.items.length - 1 && alike(node, slot).some((other) => other.items.length === at);
    return (
      node.type === "object" &&
      (!known.isField(node.keys[at]) ||
        !alike(node, slot).length ||
        alike(node, slot).some((other) => !other.keys.includes(node.keys[at])))
    );
  }

  const wordsOf = (text) => text.match(TOKEN) ?? [];
  const textAt = (slot) => pick(alike({ type: "string" }, slot))?.value ?? "";
  const signsAt = memoized((slot) =>
    unique(alike({ type: "string" }, slot).flatMap(({ value }) => value.match(/[^\p{L}\d]/gu) ?? [])),
  );
  const runOf = (parts, at = below(parts.length)) => parts.slice(at, at + 1 + below(3)).join("");
  function word(slot) {
    const ways = [
      () => pickEarly(code.words),
      () => pickEarly(code.words),
      () => pick(code.edit.words) ?? pick(code.words),
      () => pick(WORDS),
      () => pick(pick([WORDS, ...CLASSES])),
      () => pick(signsAt(slot)),
      () => pick(ownWords()),
      () => runOf(wordsOf(textAt(slot))),
    ];
    return pick(ways)() || pick(WORDS);
  }
  function otherText(text, slot) {
    const parts = below(4) ? wordsOf(text) : [...text];
    const at = below(parts.length);
    const [added, other] = [word(slot), textAt(slot)];
    const edit = (...others) => replaced(parts, at, ...others).join("");
    const run = runOf(parts, at);
    const digits = pick([...text.matchAll(/\d+/g)]);
    return pick([
      () => pick(["", text.toUpperCase(), text.toLowerCase(), text + text, text + other, text + added + other]),
      () => added,
      () => added + text,
      () => text + added,
      () => text + added + pick([word(slot), pick(parts) ?? ""]),
      () =>
        text.replace(
          pick(text.match(/\w+/g) ?? [""]),
          () => pick(ownWords().filter((each) => /^\w+$/.test(each))) ?? added,
        ),
      () => edit(added),
      () => edit(added, parts[at]),
      () => edit(parts[at], added, pick(parts)),
      () => edit(),
      () =>
        pick([
          edit(run, parts[at]),
          edit(parts[at]?.toUpperCase()),
          text.replace(run, ""),
          text.split(run).join(added),
        ]),
      () => pick([parts.slice(at), parts.slice(0, at), [...parts, ...parts.slice(at)]]).join(""),
      () => parts.slice(0, at).join("") + other.slice(below(other.length)),
      () =>
        text.replace(run, () =>
          run.replace(/[^]/, (letter) => pick(CLASSES.find((each) => each.includes(letter)) ?? WORDS)),
        ),
      () =>
        digits
          ? text.slice(0, digits.index) +
            otherNumber(Number(digits[0]), slot) +
            text.slice(digits.index + digits[0].length)
          : text.padEnd(length(2100), text.at(-1) ?? "a") + pick(["", added]),
    ])();
  }
  const length = (most = 300) =>
    Math.max(
      0,
      pickEarly([...code.numbers.filter((each) => Number.isInteger(each) && each < most), 3, 11]) + below(3) - 1,
    );
  const hasFractions = memoized((slot) => alike({ type: "number" }, slot).some((node) => node.value % 1));
  function otherNumber(value, slot) {
    const mayBeFraction = hasFractions(slot) || code.numbers.some((each) => each % 1);
    const near = (each) => each + pick([0, 0, 1, -1, ...(mayBeFraction ? [pick(FRACTIONS)] : [])]);
    const literal = () => pickEarly([...code.numbers, 0]);
    const other = pick([
      near(literal()),
      near(literal()),
      near(value),
      pick(NUMBERS),
      -value,
      value * pick([2, 10]),
      below(200),
      below(10),
      below(10 ** (1 + below(7))) / (mayBeFraction ? 10 ** below(5) : 1),
      literal() * literal(),
    ]);
    return Number.isFinite(other) ? other + 0 : 0;
  }

  const CHANGES = {
    string: (node, slot) => ({ ...node, value: otherText(node.value, slot).slice(0, 4000) }),
    number: (node, slot) => ({ ...node, value: otherNumber(node.value, slot) }),
    bigint: (node, slot) => ({ ...node, value: String(BigInt(Math.trunc(otherNumber(Number(node.value), slot)))) }),
    boolean: (node) => ({ ...node, value: !node.value }),
    date(node) {
      const shift = pick([1, -1]) * pick([1, DAY / 24, DAY / 2, DAY, 29 * DAY, below(400) * DAY]);
      return { ...node, value: below(4) ? (node.value + shift) % 8e15 : Date.parse(pick(DATES)) };
    },
    array(node, slot) {
      const { items } = node;
      const [at, item] = [below(items.length), pick(below(2) ? items : seenAt(`${slot}[]`)) ?? pick(items)];
      if (!item || isTuple(node, slot)) return node;
      const more = () => changed(item, `${slot}[]`);
      const lists = [
        () => [],
        () => [item],
        () => replaced(items, at),
        () => [...items].reverse(),
        () => [...items, item],
        () => [...items, more()],
        () => [more(), ...items],
        () => [...items.slice(0, at), ...(pick(alike(node, slot))?.items ?? [])],
        () => [...items.slice(0, at), more(), ...items.slice(at)],
      ];
      return { ...node, items: pick([...lists, () => Array.from({ length: Math.min(length(), 40) }, more)])() };
    },
    object(node, slot) {
      const [at, other] = [below(node.keys.length), pick(alike(node, slot)) ?? node];
      const set = (base, key, item) => (item ? withKey(base, key, item) : base);
      const from = below(other.keys.length);
      const key = (hasDataKey(node, at) || holdsAnything(slot)) && !below(3) && pick(code.edit.keys);
      if (key) return set(node, key, node.items[at]);
      if (hasDataKey(node, at) && below(3))
        return set(pick([node, without(node, at)]), otherText(node.keys[at], slot), node.items[at]);
      if (below(2) || !node.keys.length) return set(node, other.keys[from], other.items[from]);
      return canDrop(node, slot, at) ? without(node, at) : node;
    },
    arguments(node, slot) {
      const other = pick(alike(node, slot)) ?? node;
      const at = 1 + below(node.items.length);
      return { ...node, items: [...node.items.slice(0, at), ...other.items.slice(at)] };
    },
    // Repeats or adds a call that the receiver gets first, or ends on another of its methods.
    chain(node, slot) {
      const step = !slot && pick(stepsFor(node));
      if (!step) return node;
      const [head, last] = [node.steps.slice(0, -1), node.steps.at(-1)];
      const endings = head.length
        ? [
            [aside(step), last],
            [aside(last), step],
            [aside(last), last],
          ]
        : [[last, step]];
      return { ...node, read: undefined, steps: [...head, ...pick(endings).map((each) => ({ ...each }))] };
    },
  };

  // The calls that the known inputs make on an object like the one that this input makes first.
  const isOneObject = ({ steps }) => steps.slice(1, -1).every((step) => step.aside);
  const makerOf = ({ root, steps }) => `${root.name} ${steps[0].name}`;
  const usesOf = memoized((maker) => seenAt("").filter((other) => other.steps.length > 1 && makerOf(other) === maker));
  const lastStepsOf = memoized((maker) =>
    usesOf(maker).flatMap((other) => (isOneObject(other) ? other.steps.at(-1) : [])),
  );
  const stepsFor = (input) => (isOneObject(input) ? lastStepsOf(makerOf(input)) : []);

  // Makes an object as one input does, and goes on as another does.
  function spliced(input) {
    const other = pick(usesOf(makerOf(input)))?.steps ?? [];
    const tail = other.slice(1 + below(other.length - 1)).map((step) => ({ ...step }));
    return { ...input, read: undefined, steps: [...input.steps.slice(0, 1 + below(input.steps.length)), ...tail] };
  }

  // Fills the object, calls a few of its methods with the same values, and then pushes those out or drains it.
  function history(input, calls) {
    const [first, ...own] = input.steps;
    const size = pick([3, 4, 5, 6, 9, Math.min(length(), 60) + 2]);
    const kinds = [pick(own) ?? pick(calls), ...Array.from({ length: 1 + below(3) }, () => pick(calls))];
    const filler = pick([own[0] ?? kinds[0], pick(kinds)]);
    const times = (count, step, number) =>
      Array.from({ length: count }, (_, at) => withValues(step(), () => number(at)));
    const ending = pick([filler, pick(kinds)]);
    const steps = [
      ...times(
        pick([0, size - 1, size, size]),
        () => filler,
        (at) => at,
      ),
      ...times(
        1 + below(6),
        () => pick(kinds),
        () => below(size + 1),
      ),
      ...times(
        below(size + 1),
        () => ending,
        (at) => size + at,
      ),
    ];
    const made = below(5) ? withValues(first, () => size - below(2), ["number"]) : first;
    const last = withValues(pick(calls), () => below(size + 1));
    return { ...input, read: undefined, steps: [made, ...steps.map(aside), last] };
  }

  // With a given number for each of its own, and for each word the letter that such a number stands for.
  function withValues(step, number, types = ["number", "string"]) {
    const renewed = (node, slot) => {
      const items = node.items?.map((item, at) => renewed(item, node.keys ? `.${node.keys[at]}` : slot + at));
      if (items) return { ...node, items };
      if (!types.includes(node.type) || known.isClosed(slot)) return node;
      return { ...node, value: node.type === "number" ? number() : (number() + 10).toString(36) };
    };
    return { ...step, args: step.args && renewed(step.args, `${step.name}()`) };
  }

  // What may stand in a node's place, of whatever type. Data that may be anything may also be nested.
  function substitute({ node, slot }) {
    const home = [slot.replace(/(\[\d*\]|\.\*)+$/, ".*"), slot.replace(/(\[\d*\]|\.\w+|\.\*)+$/, "")].find(
      takesAnything,
    );
    if (!home || below(3)) return pick(seenAt((below(2) && home) || slot)) ?? node;
    return pick([
      { type: "array", items: [node] },
      { type: "array", items: [node, pick(seenAt(home))] },
      { type: "object", keys: ["k"], items: [node] },
    ]);
  }

  function changed(node, slot) {
    const all = places(node, slot);
    const isData = ({ node: each, slot: at }) =>
      hasDataKey(each) ||
      each.type === "array" ||
      (/string|number|date/.test(each.type) && !(known.isField(each.value) && /\.\w+$/.test(at)));
    const place = pick(below(3) ? all.filter(isData) : all) ?? pick(all);
    const isValue = place.slot && place.node.type !== "arguments";
    const isOpen = CHANGES[place.node.type] && (place.node.items || !known.isClosed(place.slot));
    if (isValue && code.edit.sought.length && !below(5))
      return place.put({ type: "code", value: pick(code.edit.sought) });
    if (isOpen && below(known.isField(place.node.value) && !isData(place) ? 2 : place.node.items ? 3 : 6))
      return place.put(CHANGES[place.node.type](place.node, place.slot));
    return place.put(isValue ? substitute(place) : (place.slot && pick(seenAt(place.slot))) || place.node);
  }

  // Changes a word wherever the input has it, so that a pattern and its text, or two lists, still agree.
  function renamed(input) {
    const isText = ({ node, slot }) => node.type === "string" && !known.isClosed(slot);
    const from = pick(places(input).filter(isText));
    const old = pick(wordsOf(from?.node.value ?? ""));
    if (!old) return input;
    const fresh = pick([word(from.slot), old + word(from.slot), word(from.slot) + old]);
    for (const at of places(input).keys()) {
      const place = places(input)[at];
      const rename = () => wordsOf(place.node.value).map((each) => (each === old ? fresh : each));
      if (isText(place)) input = place.put({ ...place.node, value: rename().join("").slice(0, 4000) });
    }
    return input;
  }

  // For each option, the values that the tests give it anywhere, and those of their type that the source suggests.
  const isOptions = (node) => node.keys?.every(known.isField);
  const given = new Map();
  for (const [slot, nodes] of seen)
    for (const node of /\(\)\d+$/.test(slot) ? nodes.filter(isOptions) : [])
      for (const [at, key] of node.keys.entries()) (given.get(key) ?? given.set(key, []).get(key)).push(node.items[at]);
  const valuesOf = memoized((key) => {
    const tested = given.get(key) ?? [];
    const isLikeThem = ({ type }) => !tested.length || tested.some((node) => node.type === type);
    return unique([...tested, ...(known.options.get(key) ?? []).map(nodeOf).filter(isLikeThem)], source);
  });
  const optionKeys = unique([...known.options.keys(), ...given.keys()]).filter((key) => valuesOf(key).length);

  // Sets an option, most often one that the edit names, though no test may give it to this function.
  function withOption(input) {
    const step = pick(input.steps.filter((each) => each.args && each.options >= 0));
    const options = step?.args.items[step.options] ?? { type: "code" };
    const named = (words) => optionKeys.filter((key) => words.includes(key));
    const key =
      pick(pick([named(code.edit.names), named(code.edit.names), named(code.near), optionKeys])) ?? pick(optionKeys);
    if (!step || !key || step.args.items.length < step.options - 1) return input;
    const items = Array.from({ length: step.options }, (_, at) => step.args.items[at] ?? nodeOf("undefined"));
    const set = withKey(options.keys ? options : { type: "object", keys: [], items: [] }, key, pick(valuesOf(key)));
    const args = { ...step.args, items: [...items, set, ...step.args.items.slice(step.options + 1)] };
    return { ...input, steps: replaced(input.steps, input.steps.indexOf(step), { ...step, args }) };
  }

  // Many faults need two things at once, such as two options that no test gives together.
  function crossed(input, other) {
    const [own, theirs] = [input, other].map(({ steps }) => steps.at(-1));
    if (!own.args || !theirs.args || own.name !== theirs.name) return input;
    const items = [...own.args.items, ...theirs.args.items.slice(own.args.items.length)].map((item, at) => {
      const given = theirs.args.items[at] ?? item;
      if (![item, given].every(isOptions)) return pick([item, given]);
      const keys = unique([...item.keys, ...given.keys]);
      return {
        ...item,
        keys,
        items: keys.map((key) => item.items[item.keys.indexOf(key)] ?? given.items[given.keys.indexOf(key)]),
      };
    });
    return { ...input, steps: [...input.steps.slice(0, -1), { ...own, args: { ...own.args, items } }] };
  }

  function* smallerNodes(node, slot) {
    for (const at of (node.items ?? []).keys()) if (canDrop(node, slot, at)) yield without(node, at);
    for (const [at, step] of (node.steps ?? []).entries())
      for (const size of step.aside ? [1, 4] : [])
        yield { ...node, steps: node.steps.filter((each, n) => !each.aside || n < at || n >= at + size) };
    if (node.type === "array" && node.items.length > 3)
      yield* [[0, node.items.length >> 1], [node.items.length >> 1]].map((range) => ({
        ...node,
        items: node.items.slice(...range),
      }));
    if (node.items || known.isClosed(slot)) return;
    if (node.type === "number")
      yield* [0, 1, -1, Math.trunc(node.value), Math.trunc(node.value / 10)].map((value) => ({
        ...node,
        value: value + 0,
      }));
    const letters = node.type === "string" ? [...node.value] : [];
    for (let size = letters.length; size >= Math.max(1, letters.length / 16); size >>= 1) {
      for (let at = 0; at < letters.length; at += size)
        yield { ...node, value: [...letters.slice(0, at), ...letters.slice(at + size)].join("") };
    }
  }

  const sizeOf = memoized((input) => source(input).length);

  // One of the inputs, the earlier or shorter the likelier, with a change or a few.
  function varied(inputs) {
    const shorter = () => [pick(inputs), pick(inputs), pickEarly(inputs)].sort((a, b) => sizeOf(a) - sizeOf(b))[0];
    const choose = () => pick([pick, pickEarly, shorter])(inputs);
    const chosen = choose();
    let input = chosen;
    ownWords = () =>
      places(input).flatMap(
        ({ node }) =>
          node.keys?.filter((key) => !optionKeys.includes(key)) ??
          (node.type === "string" ? [node.value, ...wordsOf(node.value)] : []),
      );
    const calls = below(code.isMethod ? 5 : 25) ? [] : stepsFor(input);
    if (calls.length) return history(input, calls);
    if (!below(6) && usesOf(makerOf(input)).length) input = spliced(input);
    if (!below(4)) input = crossed(input, choose());
    while (!below(4)) input = withOption(input);
    if (!below(8) && sizeOf(chosen) < 200) return renamed(input);
    do input = changed(input, "");
    while (!below(3));
    return input;
  }
  const smaller = (input) => places(input).flatMap(({ node, slot, put }) => [...smallerNodes(node, slot)].map(put));

  return (subject) => (
    (code = { ...subject, words: subject.words.filter((each) => !NO_DATA.test(each)) }),
    { varied, smaller }
  );
}

module.exports = { variations };
