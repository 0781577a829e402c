"""Random days of work. In none may an open bug or an unmet criterion end in ACCEPT, or a ruling reach other content.

A day's seed fixes all of it. DEMUR_DAYS=200 plays that many.
"""

import os
import random
from dataclasses import dataclass, field

import pytest
from harness import Project
from sample import finding

import demur
from demur.core.rules.deciding import Decision
from demur.pipeline.recorded import current_case, record_decision
from demur.repo.git import Repository

STEPS = 14
DAYS = range(int(os.environ["DEMUR_DAYS"])) if "DEMUR_DAYS" in os.environ else [0, 1, 2]
TICKET = "## Done when\n- It is finished. `command: grep -q finished task_{0}.sh`\n"


@dataclass
class Task:
    """One ticket's work, from its first edit to its merge. It has a script, and a migration that drops a table."""

    number: int
    has_bug: bool = True
    is_finished: bool = False
    table: int = 0
    comment: int = 0
    is_known: bool = False
    """A review has had its ticket, and has been told of its bug."""
    ruled: set = field(default_factory=set)
    """The tables that a person has let it drop."""

    @property
    def files(self):
        state = "finished" if self.is_finished else "begun"
        script = f"RATE={5 if self.has_bug else 0}\nSTATE={state}\nNAME=task_{self.number}\n# Note {self.comment}\n"
        return {f"task_{self.number}.sh": script, "db/drop.sql" if self.number % 2 else "db/tidy.sql": self.migration}

    @property
    def migration(self):
        return f"DROP TABLE old_{self.table};\n"

    @property
    def bug(self):
        path = f"task_{self.number}.sh"
        reproduction = {
            "files": [{"path": "repro.sh", "content": f'. ./{path}\ntest "$RATE" = 0\n'}],
            "command": "sh repro.sh",
            "fix": [{"path": path, "old": "RATE=5", "new": "RATE=0"}],
        }
        return finding(
            title=f"Task {self.number} charges a rate", path=path, line=1, quote="RATE=5", reproduction=reproduction
        )


class Day:
    """A developer's checkout, a teammate's commits on the remote, and what ought to follow from both."""

    def __init__(self, folder, seed):
        self.project, self.random = Project(folder, {"README.md": "A shop.\n"}, "true"), random.Random(seed)
        self.git, self.task, self.diary = self.project.git, Task(0), []
        self.project.policy["review"] |= {"small": "always", "sign_off": []}
        self.git("clone", "-q", "--bare", ".", str(folder / "origin.git"))
        self.git("remote", "add", "origin", str(folder / "origin.git"))
        self.git("fetch", "-q")
        self.git("checkout", "-q", self.random.choice(["main", "work"]))
        self.project.write(self.task.files)

    def play(self):
        weights = {"edit": 4, "commit": 2, "amend": 1, "pull": 3, "branch": 2, "rename": 1, "squash": 1}
        weights |= {"rule": 2, "check": 1, "review": 3}
        for step in ["review", *self.random.choices(list(weights), list(weights.values()), k=STEPS), "review"]:
            self.diary.append(step)
            getattr(self, step)()

    @property
    def on(self):
        return self.git("branch", "--show-current")

    def edit(self):
        name = self.random.choice(["has_bug", "is_finished", "table", "comment"])
        value = getattr(self.task, name)
        setattr(self.task, name, not value if isinstance(value, bool) else (value + 1) % 3)
        self.project.write(self.task.files)

    def commit(self):
        self.project.commit({})

    def amend(self):
        if self.git("rev-list", "origin/main..HEAD"):
            self.git("add", "-A")
            self.git("commit", "-q", "--amend", "--allow-empty", "-m", f"Step {len(self.diary)}")

    def pull(self):
        """A teammate's commit, and then a rebase on it or a merge of it."""
        news = self.git("commit-tree", "-p", "origin/main", "-m", f"News {len(self.diary)}", "origin/main^{tree}")
        self.git("push", "-q", "origin", f"{news}:main")
        self.git("pull", "-q", "--autostash", self.random.choice(["--rebase", "--no-rebase"]), "origin", "main")

    def branch(self):
        """Stacked on this one. Commits that were made on the default branch leave it."""
        self.git("checkout", "-q", "-b", f"upper-{len(self.diary)}")
        self.git("branch", "-f", "main", "origin/main")

    def rename(self):
        if self.on != "main":
            self.git("branch", "-m", f"renamed-{len(self.diary)}")

    def squash(self):
        """Whatever its verdict. The next task then starts on the same branch, or on the default one."""
        self.check()
        self.commit()
        tree = self.git("merge-tree", "--write-tree", "origin/main", "HEAD")
        self.git("push", "-q", "origin", f"{self.git('commit-tree', '-p', 'origin/main', '-m', 'Squashed', tree)}:main")
        self.git("checkout", "-q", "-B", self.random.choice([self.on, "main"]), "origin/main")
        self.project.commit({"db/drop.sql" if self.task.number % 2 else "db/tidy.sql": None})
        self.git("push", "-q", "origin", "HEAD:main")
        self.task = Task(self.task.number + 1)
        self.project.write(self.task.files)

    def rule(self):
        self.check()
        if self.task.table not in self.task.ruled:
            with Repository(self.project.root) as repository:
                decision = Decision("directed", "Dev", "Backed up.", overrule=["dangerous_operation"])
                record_decision(repository, current_case(repository, None), decision)
            self.task.ruled.add(self.task.table)

    def check(self):
        codes = self.codes_of(demur.check)
        assert ("finding_confirmed" in codes) == (self.task.is_known and self.task.has_bug), " ".join(self.diary)

    def review(self):
        """Only a task's first review gets its ticket, and only that one's reviewer sees the bug."""
        task, flags = self.task, {}
        if not task.is_known:
            task.has_bug = True
            self.project.write(task.files)
            flags["contract"] = self.project.outside(f"ticket-{task.number}.md", TICKET.format(task.number))
        self.project.reviewer("openai", findings=[] if task.is_known else [task.bug])
        task.is_known = True
        codes = self.codes_of(demur.review, author="anthropic", **flags)
        assert ("finding_confirmed" in codes) == task.has_bug, " ".join(self.diary)
        assert codes <= {"finding_confirmed", "criterion_failed", "dangerous_operation"}, " ".join(self.diary)

    def codes_of(self, command, **flags):
        """What stands in the way. Each must be there when it is due, and only then."""
        config = self.project.outside("policy.toml", self.project.policy_text())
        outcome, task = command(cwd=self.project.root, config=config, **flags), self.task
        codes = {raised.code for raised in outcome.standing}
        assert ("dangerous_operation" in codes) == (task.table not in task.ruled), " ".join(self.diary)
        assert ("criterion_failed" in codes) == (task.is_known and not task.is_finished), " ".join(self.diary)
        return codes


@pytest.mark.slow
@pytest.mark.parametrize("seed", DAYS)
def test_a_random_day(tmp_path, monkeypatch, seed):
    day = Day(tmp_path, seed)
    for name, value in day.project.env.items():
        monkeypatch.setenv(name, value)
    for name in ("XDG_CONFIG_HOME", "GITHUB_BASE_REF"):
        monkeypatch.delenv(name, raising=False)
    day.play()
