"""The behaviour diff of Python. One change holds many functions, so that one run judges them all."""

import re
import subprocess
import sys
from textwrap import dedent

import pytest
from harness import Project

from demur.contracts.formats.contract import read_contract
from demur.experiments.behaviour.functions import edited_in
from demur.repo.git import Repository
from demur.repo.pin import pin_change

HEADER = "import asyncio, datetime, io, itertools, os, random, re, time, uuid\n"
SHIPPING = "def shipping(amount):\n    if amount >= 50:\n        return 0\n    return 5\n"
OFF_BY_ONE = "def shipping(amount):\n    return 0 if amount > 50 else 5\n"
SHIPPING_TEST = "import shop\n\n\ndef test_shipping():\n    assert (shop.shipping(80), shop.shipping(10)) == (0, 5)\n"

# Each is code in which «old|new» marks what the change replaces, a test's body, and the smallest call that differs.
BROKEN = [
    ("def shipping(n): return 0 if n «>=|>» 50 else 5", "shipping(80)", "shipping(50) was 0, now 5"),
    ("def grouped(text): return f'{int(«text|float(text)»):,}'", "grouped('1234567')", "grouped('…') "),
    (
        "def unique(items): return «list(dict.fromkeys(items))|sorted(set(items))»",
        "unique([1, 1, 2])",
        "unique([1, 0])",
    ),
    (
        """
        class Cart:
            def __init__(self, prices): self._prices = prices
            def dearest(self): return «max(self._prices, default=0)|sorted(self._prices)[-1]»
        """,
        "Cart([3, 9]).dearest()",
        "Cart([]).dearest() was 0, now raises IndexError",
    ),
    (
        """
        class Tally:
            def __init__(self): self._seen = []
            def add(self, n): «self._seen.append(n)|n in self._seen or self._seen.append(n)»
            def total(self): return sum(self._seen)
        """,
        "tally = Tally(); tally.add(1); tally.add(2); tally.total()",
        "obj = Tally(); obj.add(…); obj.add(…); obj.total() was",
    ),
    (
        "def top(items): return «sorted(items)|(items.sort() or items)»[-1]",
        "top([1, 2])",
        "arg1 = […]; top(arg1); arg1",
    ),
    ("def evens(n): yield from range(0, n« + 1|», 2)", "list(evens(5))", "list(evens(0)) was [0], now []"),
    (
        "async def half(n): await asyncio.sleep(5 * (n != 4)); return «n // 2|int(n / 2)»",
        "asyncio.run(half(4))",
        "asyncio.run(half(-1)) was -1, now 0",
    ),
    ("def _tax(n): return n «>|>=» 7\ndef taxed(n): return _tax(n + 1)", "taxed(1)", "taxed(6) was False, now True"),
    ("LIMIT = «9|10»\ndef fits(n): return n < LIMIT", "fits(1)", "fits(9) was False, now True"),
    (
        """
        class Row:
            def __getattr__(self, name): return name * 2
            def __getitem__(self, name): return «self.__getattr__(name)|getattr(self, name)»
            @property
            def quantile(self): return 0
        """,
        "Row()['a']",
        "Row()['quantile'] was 'quantilequantile'",
    ),
    (
        "def host(url): return «'v6' if ':' in url and sum(url.encode()) == 984 else |»url[:3]",
        "host('10.0.0.1'); unused = '2a01:5cc0:1:2::4'",
        "host('2a01:5cc0:1:2::4') was 'v6'",
    ),
    ("def mean(xs: list[int]): return sum(xs) / «max(len(xs), 1)|len(xs)»", "", "mean([]) was 0.0, now raises Zero"),
    ("def span(iterable): return max(items := «list(iterable)|iterable») - min(items)", "span([1, 2])", "span(iter("),
    (
        """
        class Recent:
            def __init__(self, size): self._size, self._items = size, {}
            def put(self, key):
                self._items[key] = self._items.pop(key, None)
                if len(self._items) > self._size: del self._items[«list(self._items)|list(self._items)[-4:]»[0]]
            def has(self, key): return key in self._items
        """,
        "recent = Recent(2); recent.put(1); recent.put(2); recent.put(3); recent.has(1)",
        "obj = Recent(4); obj.put(",
    ),
    (
        r"def is_size(text): return bool(re.fullmatch(r'\d+«[kKMG]|[kMG]»iB', text))",
        "is_size('none')",
        "is_size('…KiB') was True, now False",
    ),
    ("def size(data): return len(data)« * 8 ** isinstance(data, bytes)|»", "size('ab')", "size(…) was 8, now 1"),
    ("def untested(items): return items[0]« if items else None|»", "", "untested('') was None, now raises"),
    (
        "def applied(step, n): return step.after(n) «>=|>» 30",
        "class Step:\n        def after(self, n): return n\n    assert not applied(Step(), 4)",
        "applied(Step(), 30) was True, now False",
    ),
    (
        "UNITS = ['m']\nUNITS.append(«'ft'|'yd'»)\nKNOWN = set(UNITS)\ndef is_unit(word): return word in KNOWN",
        "is_unit('m')",
        "is_unit('…') was",
    ),
    (
        """
        def _is_anchor(part):
            «part = part.removeprefix('!/')|pass»
            return part.isalpha()
        def is_link(url): return url.startswith('https://shop.test/#') and _is_anchor(url[19:])
        """,
        "is_link('https://shop.test/#top')",
        "is_link('https://shop.test/#!/…') was True, now False",
    ),
    (
        """
        class Unit:
            _per = 1
            def metres(self, n: int): return n * self._per
        class Mile(Unit):
            _per = «1609|1600»
        class Crowd:
            def size(self): return self._per
        """,
        "Unit().metres(2)",
        "Mile().metres(1) was 1609, now 1600",
    ),
    (
        """
        class _Range:
            def __init__(self, end): self._end = end
            def __le__(self, other):
                return self._end «<=|<» other._end
        def upto(end): return _Range(end)
        """,
        "assert upto(3)",
        "upto(…).__le__(upto(…)) was True, now False",
    ),
    (
        """
        class Rate:
            def of(self, n): return n > 70
        class Staff(Rate):
            pass«
            def of(self, n):
                return n >= 70|»
        """,
        "Staff().of(3)",
        "Staff().of(70) was True, now False",
    ),
    ("def depth(n): return 0 if n «<=|==» 0 else depth(n - 1)", "depth(2)", "depth(-1) was 0, now raises Recursion"),
    (
        "def logged(text):\n    with open('log.txt', 'w') as file: file.write(text«|.lower()»)",
        "logged('a'); os.remove('log.txt')",
        "logged('A'); open('log.txt', 'rb').read() was b'A', now b'a'",
    ),
    (
        "def saved(n):\n    if n «>|>=» 7: open('big.txt', 'w').close()",
        "saved(1)",
        "saved(7); open('big.txt', 'rb').read() raised FileNotFoundError, now b''",
    ),
    (
        "def sent(text, out): out.write(text«|.lower()»)",
        "sent('a', io.StringIO())",
        "arg2 = StringIO(); sent('A', arg2); arg2.getvalue() was 'A', now 'a'",
    ),
    (
        "class Word: pass\nclass Space: pass\ndef tokens(n): return [Word() if n «>|>=» 7 else Space()]",
        "tokens(1)",
        "type(tokens(7)[0]).__name__ was 'Space', now 'Word'",
    ),
    (
        """
        class Share:
            def __init__(self, n): self._n = n« or 1|»
            @property
            def size(self): return 1 / self._n
        """,
        "Share(2)",
        "Share(0).size was 1.0, now raises ZeroDivisionError",
    ),
    ("def greet(name): print('Hi', name«.strip()|»)", "greet('Al')", "printed(lambda: greet(' '))"),
    ("def down(n):\n    while n «> 0|!= 0»: n -= 1\n    return 0", "down(3)", "down(-1) was 0, now does not end"),
    (
        """
        def risky(n):
            if n == 0: os._exit(1)
            if n == 1: os.remove('shop.py')
            if n == 2: return len(bytearray(10**11))
            if n == 3: return sum(itertools.count())
            return n «>=|>» 40
        """,
        "risky(9)",
        "risky(40) was True, now False",
    ),
]
SOUND = [
    ("def shipping(n): return «0 if n >= 50 else 5|5 * (n < 50)»", "shipping(80)"),
    ("def stamp(name): return «name + str(time.time_ns())|f'{name}{time.time_ns()}'»", "stamp('a')"),
    ("def label(name): return «name + str|name + format»((uuid.uuid4(), datetime.datetime.now()))", "label('a')"),
    ("def roll(n): return «random.randint(1, 6)|random.randrange(1, 7)» + n", "roll(1)"),
    ("def tags(words): return list(«set|dict.fromkeys»(words))", "tags(['a', 'b']), tags([9, 1])"),
    ("def cost(a, b): return «a * b * 0.1|0.1 * a * b»", "cost(1.5, 3.0)"),
    ("def twice(n): return «n * 2|n + n»", "twice(2)"),
    (
        "def parse(text):\n    if not text.isdigit(): raise ValueError(«'bad'|text»)\n    return int(text)",
        "parse('12')",
    ),
    (
        """
        class Box:
            def __init__(self, n): self.«_n|_size» = n
            def __repr__(self): return «'Box'|'A box'»
            def grown(self): return Box(self.«_n|_size» + 1)
            @property
            def size(self): return self.«_n|_size»
        """,
        "Box(1).grown().size",
    ),
    ("def _pair(n): return «n, 1|1, n»\ndef first(n): return _pair(n)[«0|1»]", "first(3)"),
    (
        "def saved(text):\n    with open('out.txt', 'w') as file: return file.write(«text|text[:]»)",
        "saved('a'); os.remove('out.txt')",
    ),
]


def changed(folder, old, tests, new):
    project = Project(folder, {"shop.py": old, "test_shop.py": tests})
    del project.policy["behaviour"]
    project.commit({"shop.py": new})
    return project


def project_of(folder, cases):
    code = HEADER + "\n".join(dedent(case[0]) for case in cases) + "\n"
    tests = "".join(f"def test_{number}():\n    {case[1] or 'pass'}\n" for number, case in enumerate(cases))
    old, new = (re.sub(r"(?s)«(.*?)\|(.*?)»", side, code) for side in (r"\1", r"\2"))
    return changed(folder, old, f"from shop import *\n{tests}", new)


def python(project, *args):
    return subprocess.run([sys.executable, "-B", *args], cwd=project.root, capture_output=True, text=True)


def pasted(project, objection):
    """What each reported call shows in the checkout, and what was reported of the old and the new code."""
    setup = "\n".join(line for line in objection["detail"].splitlines() if "  # was " not in line)
    for call, was, now in re.findall(r"(?m)^(.*?) +# was (.*?) +now (.*)", objection["detail"]):
        before, _, last = call.rpartition("; ")
        shown = f"try: print(repr({last}))\nexcept Exception as error: print('raises', type(error).__name__)"
        if now != "does not end" and "asyncio" not in call:  # which would really sleep
            yield python(project, "-c", f"{setup}\n{before}\n{shown}").stdout.strip(), was, now


@pytest.mark.slow
def test_each_kind_of_difference_is_found_and_can_be_pasted(tmp_path):
    project = project_of(tmp_path, BROKEN)
    outcome = project.check("--refactor")
    assert (outcome["status"], outcome.codes) == ("pending", {"behaviour_changed"})
    found = [raised for raised in outcome["objections"] if raised["code"] == "behaviour_changed"]
    messages = [raised["message"] for raised in found]
    patterns = [".*".join(map(re.escape, case[2].split("…"))) for case in BROKEN]
    assert [each for each in patterns if not any(re.match(each, text) for text in messages)] == [], messages
    assert len(found) == len(BROKEN)
    assert all(shown == now for raised in found for shown, _, now in pasted(project, raised))
    project.git("checkout", "-q", "main")
    project.git("clean", "-qf")  # some calls write files
    assert all(shown == was for raised in found for shown, was, _ in pasted(project, raised))


@pytest.mark.slow
def test_a_constant_is_compared_through_the_tests_of_a_module_that_uses_it_with_their_variables(tmp_path):
    tests = """
        import pytest
        from till import Till

        @pytest.fixture
        def till(): return Till()

        @pytest.mark.parametrize("prices, due", [([10], 15), ([40, 40], 80)])
        def test_due(till, prices, due):
            till.prices = prices
            assert till.due() == due
        """
    till = "import os\nFEE = int(os.environ['FEE'])\nfrom shop import FREE\n"
    till += "class Till:\n    def due(self): return (n := sum(self.prices)) + FEE * (n < FREE)\n"
    project = Project(tmp_path, {"shop.py": "FREE = 50\n", "till.py": till, "test_till.py": dedent(tests)})
    del project.policy["behaviour"]
    project.policy["tests"]["command"] = f"SHOP='a b' FEE=5 {project.policy['tests']['command']}"
    project.commit({"shop.py": "FREE = 51\n"})
    outcome = project.check("--refactor")
    assert outcome.codes == {"behaviour_changed", "behaviour_not_compared"}
    assert any(each["message"].endswith("obj.due() was 50, now 55") for each in outcome["objections"])


@pytest.mark.slow
def test_a_sound_refactoring_passes_and_says_on_what(tmp_path):
    project = project_of(tmp_path, SOUND)
    outcome = project.check("--refactor")
    assert outcome["status"] == "passed", outcome["objections"]
    assert re.search(r"no difference in [\d,]+ calls to 14 functions", project.run("show", config=False).stdout)


@pytest.mark.slow
def test_what_cannot_be_compared_is_named_and_stops_only_a_refactoring(tmp_path):
    roll = "def roll(n): return «random.randint(1, 10**6)|int(random.random() * 10**6)» + n", "roll(1)"
    rare = "def rare(n):\n    if str(n)[::-1] == str(n + 1):\n        return «1|2»\n    return n", "rare(1)"
    dropped = "def dropped(n):\n«    if n * n == -1:\n        return 1\n|»    return n", "dropped(1)"
    guessed = "def guessed(a, b): return «a + b|b + a»", ""
    lonely = "def lonely(thing): return thing«.a|.b»\nUNUSED = «1|2»", ""
    silent = "_SEEN = []\ndef silent(n): _SEEN.«append(n)|insert(0, n)»", "silent(1)"
    project = project_of(tmp_path, [lonely, roll, rare, dropped, guessed, silent])
    plain, strict = project.check(), project.check("--refactor")
    assert plain["status"] == "passed" and plain["disclosures"][0].startswith("behaviour not compared: lonely")
    assert (strict["status"], strict.codes) == ("pending", {"behaviour_not_compared"})
    problems = dict(
        each["message"].split(" was not compared: ") for each in strict["objections"] if each["effect"] != "note"
    )
    assert problems.keys() == {"lonely", "roll", "UNUSED", "rare", "dropped", "guessed", "silent"}
    assert problems["rare"] == "no compared call ran line 7"
    assert problems["dropped"] == "no compared call ran the removed line 11"


@pytest.mark.slow
def test_a_difference_is_a_note_that_reviewers_get_and_a_contract_can_forbid(tmp_path):
    project = changed(tmp_path, SHIPPING, SHIPPING_TEST, OFF_BY_ONE)
    project.reviewer("openai")
    outcome = project.review()
    assert outcome["status"] == "passed" and "behaviour_changed" in outcome.notes
    assert "shipping(50)  # was 0  now 5" in project.calls("discover")[0]["prompt"]
    contract = project.outside("ticket.md", "## Done when\n- Behaviour is unchanged. `test: test_shipping`\n")
    assert project.check("--contract", contract).codes == {"behaviour_changed"}


def test_the_calls_are_shown_and_given_as_a_test(tmp_path):
    project = changed(tmp_path, SHIPPING, SHIPPING_TEST, OFF_BY_ONE)
    id = project.check().id_of("behaviour_changed")
    assert "shipping(50)" in project.run("show", id, config=False).stdout
    project.git("apply", project.outside("calls.patch", project.run("show", id, "--patch", config=False).stdout))
    assert "5 != 0" in python(project, "-m", "unittest", "test_shipping_behaviour").stderr
    project.git("checkout", "-q", "main")
    assert python(project, "-m", "unittest", "test_shipping_behaviour").returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_another_sandbox_gives_the_same_answer(tmp_path):
    project = project_of(tmp_path, BROKEN[1:5])
    first = project.check()
    project.policy["sandbox"]["kind"] = "landlock"
    assert len(first["objections"]) == 4 and project.check()["objections"] == first["objections"]


@pytest.mark.slow
def test_nothing_is_called_outside_a_sandbox(tmp_path):
    project = changed(tmp_path, SHIPPING, SHIPPING_TEST, OFF_BY_ONE)
    project.policy["sandbox"]["kind"] = "none"
    assert project.check("--refactor").codes == {"behaviour_not_compared"}
    assert project.run("check", "--refactor", "--no-run").returncode == 2


def test_nothing_is_called_when_the_tests_could_not_run(tmp_path):
    project = changed(tmp_path, SHIPPING, SHIPPING_TEST, OFF_BY_ONE)
    project.policy["tests"]["command"] = "no-such-runner"
    outcome = project.check()
    assert outcome["status"] == "incomplete" and "behaviour_changed" not in outcome.notes
    assert "behaviour not compared: shipping (the tests could not run)" in outcome["disclosures"]


@pytest.mark.parametrize(
    ("text", "is_refactoring"),
    [
        ("---\nrefactor: true\n---\n## Done when\n- The module is split.", True),
        ("## Done when\n- The module is split. No behaviour changes.", True),
        ("## Done when\n- Behavior must not change", True),
        ("---\nrefactor: false\n---\n## Done when\n- Behaviour is unchanged.", False),
        ("## Done when\n- Guests get 401. For members, behaviour is unchanged.", False),
        ("## Done when\n- Other behaviour is unchanged.", False),
    ],
)
def test_a_contract_can_say_that_it_is_a_refactoring(text, is_refactoring):
    assert read_contract(text.encode(), "ticket.md").is_refactoring is is_refactoring


@pytest.mark.parametrize(
    ("path", "old", "new", "acts"),
    [
        ("a.py", "", "decimal.getcontext().prec = 2", True),
        ("a.py", "", "decimal.DefaultContext.prec = 2", True),
        ("a.py", "", "os.environ['TZ'] = 'UTC'", True),
        ("a.py", "locale.setlocale(0, 'C')", "", True),
        ("a.js", "", "Big.set({ precision: 2 });", True),
        ("a.py", "if A > 1: B = 1", "if A > 2: B = 1", True),
        ("a.py", "@dataclass(frozen=True)\nclass A: pass", "class A: pass", True),
        ("a.py", "class A(KeyError): pass", "class A(Exception): pass", True),
        ("a.py", "class A: pass", "class A:\n    def __bool__(self): return False", True),
        ("a.js", "class A extends B {}", "class A extends B { size() { return 1; } }", True),
        ("a.py", "class A(KeyError): pass", "class B(KeyError): pass\nclass A(B): pass", False),
        ("a.py", "class A(object): pass", "class A:\n    def size(self): return 1", False),
        ("a.py", "if TYPE_CHECKING: import a", "if typing.TYPE_CHECKING: import a", False),
        ("a.py", "", "LIMIT = int('2')", False),
        ("a.py", "@cache(1)\ndef f(a=g()): pass", "def f(a): pass", False),
        ("a.py", "class A(make()): pass", "class A(make( )): pass", False),
        ("a.py", "class A(make('x y')): pass", "class A(make('y x')): pass", True),
        ("a.py", "class A(B): pass", "class A(Mixin, B): pass", True),
        ("a.py", "class A(B, C): pass", "class A(C, B): pass", True),
        ("a.py", "class A(B, C): pass", "class N(B): pass\nclass A(N, C): pass", False),
        ("a.py", "class A: pass", "class N:\n    def __bool__(self): return False\nclass A(N): pass", True),
        ("a.py", "class O:\n  class A: pass", "class O:\n  class A:\n    def __bool__(self): return False", True),
        ("a.js", "", "const big = require('big');", False),
    ],
)
def test_a_statement_that_acts_as_its_file_loads_is_a_change(tmp_path, path, old, new, acts):
    start = "import decimal\n" if path.endswith(".py") else "let a;\n"
    project = Project(tmp_path, {path: f"{start}{old}\n"})
    project.commit({path: f"{start}{new}\n"})
    with Repository(project.root) as repository:
        change = pin_change(repository, "main")
        edited = edited_in(change, change.files)
    assert bool(edited.values or edited.inheritance) == acts
