"""The targets of a Makefile or justfile, as far as they can be read without running it."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from demur.stacks import any_of
from demur.stacks.common.project import Project

_FILES = {"make": ("GNUmakefile", "makefile", "Makefile", "Makefile.in"), "just": ("justfile", "Justfile", ".justfile")}
_HEADINGS = {
    "make": r"(?P<names>[^\s:=#][^:=#]*)::?(?![:=])(?P<needs>[^;#=]*)(?:;(?P<line>.*)|#.*)?",
    "just": r"@?(?P<names>[\w-]+)(?: [^:]*)?:(?!=)(?P<needs>[^#]*)(?P<line>)(?:#.*)?",
}
_FOR_TESTS = ("test", "tests", "check", "unittest", "run-tests", "run_tests")
# With one of these in the file, a line may do something other than it would in a plain shell.
_SETTINGS = (
    r"(?m)^(export|-?include|import|set|if\w*|\.ONESHELL|\.EXPORT_ALL_VARIABLES|\.IGNORE|SHELL|PATH|\[|[\w-]+:.*=)"
)
_VARIABLE = r"\$[({](\w+)[)}]"
_DEEPEST_VARIABLE, _LONGEST_LINE = 3, 2000
NOT_A_CHECK = r"^(echo|printf|docker|podman|which|command|type)\b| ((--)?install|get|add|--fix|--write|--version)\b"
_COMPILER = r"(\$[({](CC|CXX|LD|AR|LINK\.\w+|COMPILE\.\w+)[)}]|g?cc|[cg]\+\+|clang(\+\+)?|ar)\s"
_BUILDS = rf"(?<![\w.-]){_COMPILER}|\b(go|cargo) build\b|\bcmake --build\b"
_PREPARATION = rf"{_COMPILER}|(cd|echo|printf|mkdir|rm|cp|chmod|\$[({{]RM[)}}])\s"


@dataclass
class _Target:
    needs: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


class Targets:
    """Those in a project's file for `program`, which is "make" or "just"."""

    def __init__(self, project: Project, program: str) -> None:
        name = next(filter(project.has, _FILES[program]), _FILES[program][0])
        included = re.findall(r"(?m)^-?include +([\w./-]+)\s*$", own := project.text(name))
        self._text = re.sub(r"\\\n\s*", " ", f"{own}\n{project.text(*included)}")
        self.program = program
        self._values = dict(re.findall(r"(?m)^(?:export +)?(\w+) *[:?]?= *([^#\n]*?) *(?:#.*)?$", self._text))
        found: dict[str, _Target] = defaultdict(_Target)
        current: list[_Target] = []
        for line in self._text.splitlines():
            if line.startswith("\t" if program == "make" else ("\t", " ")):
                command = line
            elif heading := re.fullmatch(_HEADINGS[program], line):
                current, command = [found[each] for each in heading["names"].split()], heading["line"] or ""
                for target in current:
                    target.needs += heading["needs"].split()
            else:
                continue
            for target in current if (command := command.strip().lstrip("@")) else ():
                target.lines += [] if re.match("#(?!!)", command) else [command]
        self.by_name = dict(found)

    def for_tests(self) -> str | None:
        """The target that runs the tests, or failing that, one that only builds a program of that name."""
        return min(filter(self.by_name.__contains__, _FOR_TESTS), key=self.only_builds, default=None)

    def only_builds(self, name: str) -> bool:
        """Whether the target links a program of its own name, and does not run it."""
        target = self.by_name[name]
        if not target.lines:  # a built-in rule links it
            return bool({f"{name}.{extension}" for extension in ("o", "c", "cc", "cpp")} & set(target.needs))
        links = any(re.search(rf"-o *(\$@|{name})(\s|$)", line) for line in target.lines)
        return links and not self._runs(target.lines)

    def needs_build(self, name: str) -> bool:
        """Whether it counts on the default target having been made, and does not say so."""
        default = next(each for each in self.by_name if not each.startswith(".") and "%" not in each)
        target = self.by_name[name]
        builds = target.needs or any(re.match(_COMPILER, line) for line in target.lines)
        return default != name and not builds and self.compiles()

    def compiles(self) -> bool:
        return bool(re.search(rf"(?<![\w.-]){_COMPILER}|\w\.o\b", self._text))

    def builds_for(self, name: str) -> list[str]:
        """Of the targets that it needs, those that compile something."""
        needs = (need for need in self.by_name[name].needs if re.fullmatch(r"\w[\w./-]*", need))
        return [need for need in needs if any(re.search(_BUILDS, line) for line in self._expanded(need)[0])]

    def starts_a_program(self, name: str) -> bool:
        """Whether it, or a target that it needs, does more than build."""
        return bool(self._runs(self._expanded(name)[0]))

    def is_one_run(self, name: str) -> bool:
        """Whether, apart from building, it starts a single program. Then a failure there leaves nothing out."""
        lines, unknown = self._expanded(name)
        return not any("$" in need for need in unknown) and len(self._runs(lines)) == 1

    def plain_lines(self, name: str) -> list[str]:
        """The commands that it stands for. Empty unless a shell would run them just as they are written."""
        lines, unknown = self._expanded(name)
        if unknown or re.search(_SETTINGS, self._text):
            return []
        starts = Counter(re.findall(r"(?m)^\w+", self._text))
        values = {key: value for key, value in self._values.items() if starts[key] == 1}
        lines = [re.sub(_VARIABLE, lambda found: values.get(found[1], found[0]), line) for line in lines]
        return [] if any(re.search(r"^[-+#]|\$|\{\{|\b(make|just)\b", line) for line in lines) else lines

    def likely_lines(self, name: str) -> list[tuple[str, str]]:
        """Each line that it may run, with its target's name. A variable that the file does not set counts as empty."""
        names = filter(self.by_name.__contains__, self._in_order(name))
        return [(each, line) for each in names for line in self.own_lines(each)]

    def own_lines(self, name: str) -> list[str]:
        return list(map(self._substituted, self.by_name[name].lines))

    def exported(self) -> dict[str, str]:
        names = re.findall(r"(?m)^export +(\w+) *[:?]?=", self._text)
        return {name: self._substituted(self._values[name]) for name in names}

    def _substituted(self, line: str) -> str:
        values = {"CURDIR": ".", "MAKE": "make"} | self._values
        for _ in range(_DEEPEST_VARIABLE):
            line = re.sub(_VARIABLE, lambda use: values.get(use[1], ""), line[:_LONGEST_LINE])
        return line

    def _expanded(self, name: str) -> tuple[list[str], list[str]]:
        """The lines of a target and of those that it needs, and the names among those that are no target's."""
        names = self._in_order(name)
        lines = [line for each in names for line in self.by_name.get(each, _Target()).lines]
        return lines, [each for each in names if each not in self.by_name]

    def _in_order(self, name: str) -> list[str]:
        """A target and all that it needs, in the order in which they are made."""
        names, seen, waiting = [], {name}, [name]
        while waiting:
            needs = self.by_name.get(waiting[-1], _Target()).needs
            if need := next((each for each in needs if each not in seen), None):
                seen.add(need)
                waiting.append(need)
            else:
                names.append(waiting.pop())
        return names

    @staticmethod
    def _runs(lines: list[str]) -> list[str]:
        commands = (command.strip() for line in lines for command in re.split(r"&&|\|\||;", line))
        return [command for command in commands if command and not re.match(_PREPARATION, command)]


def targets_in(project: Project) -> list[Targets]:
    return [Targets(project, program) for program in _FILES]


def linters_in_test_target(project: Project, *linters: str) -> str:
    """One command for the steps of the project's test target that match a stack's `linters`. Empty if none does."""
    start, commands = rf"(?<![\w.-])(?:{any_of(linters).pattern})(?![\w./-])", []
    for targets in targets_in(project):
        lines = targets.likely_lines(name) if (name := targets.for_tests()) else []
        is_for_tests = name != "check" or any("test" in line for _, line in lines)
        for target, line in lines if is_for_tests else ():
            steps = [step.strip() for step in line.split("&&")]
            found = [step for step in steps if re.search(start, step) and not re.search(NOT_A_CHECK, step)]
            if not found or line.startswith("-"):  # a leading dash tells make to ignore a failure
                continue
            if re.search(r"\$|\{\{|;", line):  # only its own tool can tell what the line means
                commands.append(f"{targets.program} {target}")
            else:
                # A run has one environment, so the tool that would choose one is left out.
                kept = (re.sub(r"^\w+ run +", "", step) for step in steps if step in found or step.startswith("cd "))
                command = " && ".join(kept)
                commands.append(f"({command})" if re.search(r"\bcd |\|", command) else command)
    return " && ".join(dict.fromkeys(commands))
