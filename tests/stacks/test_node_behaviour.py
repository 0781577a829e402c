"""The behaviour diff on JavaScript and TypeScript. Each project changes many functions, so that one check tries all."""

import re
import subprocess
from typing import NamedTuple

import pytest
from changes import needs
from harness import JS_TOOLS, Project

pytestmark = [pytest.mark.slow, needs("node")]
ROLLDOWN = JS_TOOLS.parents[1] / "rolldown" / "node_modules"


class Edit(NamedTuple):
    """`source` has «old¦new» wherever the versions differ."""

    source: str
    test: str = ""


BROKEN = {
    "slug": Edit("function slug(title) { return title.«split(' ').join('-')¦replace(' ', '-')»; }", "slug('a b')"),
    "shipping": Edit("const shipping = (amount) => (amount «>=¦>» 50 ? 0 : 5);", "shipping(80)"),
    "Cart": Edit(
        "class Cart {\n  #prices = [];\n  add(price) { this.#prices.push(price); }\n"
        "  dearest() { return «Math.max(0, ...this.#prices)¦this.#prices.at(-1) ?? 0»; }\n}",
        "const cart = new Cart(); cart.add(3); cart.add(9); cart.dearest()",
    ),
    "upTo": Edit("function* upTo(end) { for (let n = 0; n < end «¦&& n < 5»; n++) yield n; }", "[...upTo(3)]"),
    "later": Edit(
        "async function later(n) { await new Promise((go) => setTimeout(go, 20)); return n «??¦||» 7; }",
        "await later(2)",
    ),
    "price": Edit(
        "function cents(n) { return Math.«round¦floor»(n * 100); }\nfunction price(n) { return cents(n) / 100; }",
        "price(1.5)",
    ),
    "least": Edit("function least(items) { return «[...items]¦items».sort()[0]; }", "least([1, 2])"),
    "counter": Edit("function counter(n) { return { next: () => «++n¦Math.abs(++n)» }; }", "counter(1).next()"),
    "hasDigit": Edit("const DIGIT = /\\d/«¦g»;\nconst hasDigit = (text) => DIGIT.test(text);", "hasDigit('1')"),
    "Recent": Edit(
        "class Recent {\n  #keys = [];\n  constructor(size) { this.size = size; }\n"
        "  put(key) {\n    this.#keys.push(key);\n"
        "    if (this.#keys.length > this.size) this.#keys.splice(«0¦Math.max(0, this.size - 3)», 1);\n  }\n"
        "  has(key) { return this.#keys.includes(key); }\n}",
        "const recent = new Recent(2); recent.put(1); recent.put(2); recent.has(1)",
    ),
    "isSize": Edit("const isSize = (text) => /^\\d+«[kKMG]¦[kMG]»iB$/.test(text);", "isSize('none')"),
    "label": Edit(
        "function label(text, options = {}) { return options.upper «&& !options.raw ¦»? text.toUpperCase() : text; }",
        "label('a')",
    ),
    "filled": Edit("const filled = (items) => items.filter((item) => «item !== null¦true»).length;", "filled([1, 2])"),
    "Tally": Edit(
        "class Tally {\n  constructor(n) { this.size = «Math.abs(n)¦n»; }\n"
        "  [Symbol.for('nodejs.util.inspect.custom')]() { return 'a tally'; }\n}",
        "new Tally(1)",
    ),
    "route": Edit(
        "const route = (name) => ({ name, pattern: new RegExp(`^/${name}/(\\\\d{1,«12¦11»})/?$`) });", "route('a')"
    ),
    "dated": Edit("const dated = () => /^(?<«year¦y»>\\d{4})/;", "dated()"),
    "initials": Edit("function initials(name) { return name.«trim().¦»split(' ').map((word) => word[0]).join(''); }"),
}
SOUND = {
    "stamp": Edit("const stamp = (name) => «name + Date.now()¦`${name}${Date.now()}`»;", "stamp('a')"),
    "roll": Edit("const roll = (n) => «Math.floor(Math.random() * n)¦Math.floor(n * Math.random())»;", "roll(6)"),
    "half": Edit(
        "function half(n) { if (n < 0) throw new «Error('bad')¦RangeError(`${n} is negative`)»; return n / 2; }",
        "half(4)",
    ),
    "point": Edit("const point = (x, y) => («{ x, y }¦{ y, x }»);", "point(1, 2)"),
    "total": Edit(
        "function total(lines) {\n  «let sum = 0; for (const l of lines) sum += l.price * l.count; return sum;"
        "¦return lines.reduce((sum, { price, count }) => sum + price * count, 0);»\n}",
        "total([{ price: 2, count: 3 }])",
    ),
    "Tags": Edit(
        "class Tags {\n  constructor() { this.all = «[]¦new Set()»; }\n"
        "  add(tag) { this.all.«push¦add»(tag); return this; }\n  has(tag) { return this.all.«includes¦has»(tag); }\n}",
        "new Tags().add('a').has('a')",
    ),
    "folder": Edit(
        "const folder = (size) => [new RegExp(«`^(?:\\\\d{1,${size}}\\\\/?)$`¦`^[0-9]{1,${size}}[/]{0,1}$`»)];",
        "folder(3)",
    ),
    "steps": Edit("function steps(n) { let k = 0; while (n !== 0) { «n--¦n -= 1»; k++; } return k; }", "steps(3)"),
    "quit": Edit("function quit(n) { if (n > 9) process.exit(1); return «n + n¦2 * n»; }", "quit(1)"),
    "wipe": Edit(
        "function wipe(n) { if (n > 9) require('fs').rmSync('.', { recursive: true }); return «n + n¦2 * n»; }",
        "wipe(1)",
    ),
    "hoard": Edit(
        "function hoard(n) { const all = []; while (n === 7) all.push(Array(1e6).fill(n)); return «n + n¦2 * n»; }",
        "hoard(1)",
    ),
}
TYPED = {
    "Unit": Edit("import type { Parcel } from './parcel';\ntype Unit = 'kg' | 'lb';"),
    "grams": Edit(
        "function grams(n: number, unit: Unit): number {\n"
        "  return n * «(unit === 'kg' ? 1000 : 454)¦{ kg: 1000, lb: 454 }[unit]»;\n}",
        "grams(1, 'kg')",
    ),
    "postage": Edit(
        "function postage(parcel: Parcel): number {\n  return parcel.express && parcel.weight «>¦>=» 20 ? 9 : 4;\n}"
    ),
    "Stack": Edit(
        "class Stack {\n  private items: number[] = [];\n  push(item: number): void { this.items.push(item); }\n"
        "  top(): number | undefined { return this.items«.at(-1)¦[0]»; }\n}"
    ),
}


def versions(edits, exports):
    source = "".join(f"{edit.source}\n" for edit in edits.values()) + exports.format(", ".join(edits))
    return [re.sub(r"(?s)«(.*?)¦(.*?)»", side, source) for side in (r"\1", r"\2")]


def files_of(edits, style):
    """The base's files, and those that the head changes."""
    names = ", ".join(name for name in edits if name != "Unit")
    tests = "".join(f"it('{name}', async () => {{ {edit.test}; }});\n" for name, edit in edits.items() if edit.test)
    extension, runner = {"esm": ("mjs", "node:test"), "vitest": ("ts", "vitest")}.get(style, ("js", "node:test"))
    if extension == "js":
        old, new = versions(edits, "module.exports = {{ {} }};\n")
        head = (
            "const { it } = require('node:test');\n" * (style == "cjs") + f"const {{ {names} }} = require('./shop');\n"
        )
    else:
        old, new = versions(edits, f"export {{{{ {names} }}}};\n")
        head = f"import {{ it }} from '{runner}';\nimport {{ {names} }} from './shop{'.mjs' * (style == 'esm')}';\n"
    base = {f"shop.{extension}": old, f"shop.test.{extension}": head + tests, ".gitignore": "node_modules\n"}
    if style == "vitest":
        base["parcel.ts"] = "export interface Parcel {\n  weight: number;\n  express?: boolean;\n}\n"
    return base, {f"shop.{extension}": new}


def changed(folder, edits, style, command="node --test"):
    base, head = files_of(edits, style)
    project = Project(folder, base, command)
    project.commit(head)
    return project


def differences(outcome):
    """Each reported call, with what it was and what it is now."""
    details = (each["detail"] for each in outcome["objections"] if each["code"] == "behaviour_changed")
    return [row for detail in details for row in re.findall(r"(?m)^(.*?) +// was (.*?) +now (.*)$", detail)]


def node(project, *args):
    return subprocess.run(["node", *args], cwd=project.root, env=project.env, capture_output=True, text=True)


def test_each_kind_of_difference_is_found_and_shows_when_pasted(tmp_path):
    project = changed(tmp_path, BROKEN, "cjs")
    outcome = project.check("--refactor")
    assert outcome.codes == {"behaviour_changed"}
    found = differences(outcome)
    assert [name for name in BROKEN if not any(f"{name}(" in call for call, _, _ in found)] == []
    assert {("shipping(50)", "0", "5"), ("new Tally(-1).size", "1", "-1")} <= set(found)
    shown = "".join(f"console.log(util.inspect({call}, {{ compact: true }}));" for call, _, _ in found)
    script = f"Object.assign(globalThis, require('./shop')); (async () => {{ {shown} }})()"
    assert node(project, "-e", script).stdout.splitlines() == [now for _, _, now in found]
    project.git("checkout", "-q", "main")
    assert node(project, "-e", script).stdout.splitlines() == [was for _, was, _ in found]


def test_only_a_line_that_no_call_ran_stops_a_sound_refactoring_whose_calls_hang_exit_or_delete_files(tmp_path):
    source = """function rare(n) {
      switch (typeof n) {
        /* é😀 */ case 'symbol': return «1¦2»;
        case «'number'¦"number"»:
          return «n¦+n»;
      }
    }"""
    dropped = "function dropped(n) {\n«  if (typeof n === typeof Symbol()) return 1;\n¦»  return n;\n}"
    edits = {"rare": Edit(source, "rare(1)"), "dropped": Edit(dropped, "dropped(1)"), **SOUND}
    outcome = changed(tmp_path, edits, "cjs").check("--refactor")
    stopping = [each["message"] for each in outcome["objections"] if each["effect"] != "note"]
    assert sorted(stopping) == [
        "dropped was not compared: no compared call ran the removed line 9",
        "rare was not compared: no compared call ran line 3",
    ]


def test_a_helper_is_compared_through_a_plugin_and_a_module_that_did_not_change(tmp_path):
    plugin = "const pad = (n) => (n {} 10 ? `0${{n}}` : `${{n}}`);\n"
    plugin += "module.exports = function padding(Clock) {{\n  Clock.prototype.hour = function () {{\n"
    plugin += "    return pad(this.n);\n  }};\n}};\n"
    base = {
        "padding.js": plugin.format("<"),
        "clock.js": "class Clock { constructor(n) { this.n = n; } }\nconst clock = (n) => new Clock(n);\n"
        "clock.use = (plugin) => plugin(Clock);\nmodule.exports = clock;\n",
        "clock.test.js": "const clock = require('./clock');\nclock.use(require('./padding'));\n"
        "require('node:test')('shows', () => clock(3).hour());\n",
    }
    project = Project(tmp_path, base, "node --test")
    project.commit({"padding.js": plugin.format("<=")})
    call = "(() => { clock.use(padding); return clock(10).hour(); })()"
    assert (call, "'10'", "'010'") in differences(project.check("--refactor"))


def test_a_value_that_no_variable_holds_stops_a_refactoring(tmp_path):
    source = "class Box {{ static depth = {0}; }}\nconst register = () => {{}};\nregister('width', {0});\n"
    source += "module.exports = {{ Box, {1} LIMIT: {0}, size() {{}} }};\nmodule.exports.retries = {0};\n"
    test = "require('node:test')('loads', () => require('./box'));\n"
    project = Project(tmp_path, {"box.js": source.format(1, ""), "box.test.js": test}, "node --test")
    project.commit({"box.js": source.format(2, "register,")})
    stopping = (each["message"] for each in project.check("--refactor")["objections"] if each["effect"] != "note")
    assert {message.split()[0] for message in stopping} == {"Box.depth", "register()", "LIMIT", "retries"}


def test_the_patch_is_a_test_that_only_the_old_es_module_passes(tmp_path):
    project = changed(tmp_path, {"slug": BROKEN["slug"]}, "esm")
    patch = project.run("show", project.check("--refactor").id_of("behaviour_changed"), "--patch", config=False).stdout
    project.git("apply", project.outside("test.patch", patch))
    assert "ERR_ASSERTION" in node(project, "slug.behaviour.test.mjs").stdout
    project.git("checkout", "-q", "main")
    assert node(project, "slug.behaviour.test.mjs").returncode == 0


@pytest.mark.skipif(not JS_TOOLS.exists(), reason="run `npm ci` in tests/tools/js")
def test_typescript_is_called_only_as_its_types_allow(tmp_path):
    project = changed(tmp_path, TYPED, "vitest", f"{JS_TOOLS}/.bin/vitest run")
    project.policy["sandbox"] |= {"read": [str(JS_TOOLS)], "env": ["NODE_PATH"]}
    project.env["NODE_PATH"] = str(JS_TOOLS)
    outcome = project.check("--refactor")
    assert outcome.codes == {"behaviour_changed"}
    calls = [call for call, _, _ in differences(outcome)]
    assert "postage({ weight: 20, express: true })" in calls
    assert any(".top()" in call for call in calls) and not any("grams" in call for call in calls)


@pytest.mark.skipif(not ROLLDOWN.exists(), reason="run `npm install` in tests/tools/rolldown")
def test_typescript_is_compiled_by_rolldown_where_there_is_nothing_else(tmp_path):
    source = """import limit, { Size } from "./sizes.js";
const FEE: number = 5;
export default function postage(weight: number): number { return weight >= limit() ? FEE * Size.Large : FEE; }"""
    sizes = "export enum Size { Small = 1, Large }\nexport default (): number => 20;"
    project = Project(tmp_path, {"shop.ts": source, "sizes.ts": sizes, "package.json": '{"type": "module"}'}, "true")
    project.commit({"shop.ts": source.replace("weight >= limit()", "weight >= limit() && weight !== 70")})
    project.policy["sandbox"] |= {"read": [str(ROLLDOWN)], "env": ["NODE_PATH"]}
    project.env["NODE_PATH"] = str(ROLLDOWN)
    assert differences(project.check("--refactor")) == [("postage(70)", "10", "5")]
