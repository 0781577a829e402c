"""The version of Maven or Gradle that a project's wrapper names."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from demur.core.record import Record
from demur.stacks.common.environment import Place
from demur.stacks.common.project import Project


class Wrapper(Record, frozen=True):
    """A script in a project, such as `gradlew`, that downloads and starts one version of its tool."""

    program: str
    script: str
    properties: str
    store: str
    """The folder under home to which it downloads."""
    moved_by: str = ""
    """The variable that moves the folder which holds the store."""

    def distribution(self, project: Project) -> str:
        """The name of that version, such as `gradle-8.5-bin`. Empty if the project has no wrapper."""
        found = re.search(r"(?m)^distributionUrl *[=:].*/(\w[\w.+-]*)\.zip\s*$", project.text(self.properties))
        return found[1] if found and project.has(self.script) else ""

    def installed(self, project: Project, places: Sequence[Place] = ()) -> tuple[Path, Path] | None:
        """The store that has that version, be it demur's or the user's, and its folder of programs in there."""
        if not (name := self.distribution(project)):
            return None
        moved = os.environ.get(self.moved_by)
        made = (place.folder(f"~/{self.store}") for place in places if place.is_made)
        own = Path(moved, "wrapper") if moved else Path.home() / self.store
        for store in (*filter(None, made), own):
            for glob in (f"{name}/*/*", f"{name.removesuffix('-bin')}/*"):
                for program in sorted(store.glob(f"dists/{glob}/bin/{self.program}")):
                    if program.resolve() == store.resolve() / (inside := program.relative_to(store)):
                        return store, inside.parent
        return None

    def variables(self, project: Project, places: Sequence[Place]) -> dict[str, str]:
        """Variables with which the tool's plain name starts the wrapper's version."""
        found = self.installed(project, places)
        return {"PATH": f"{{home}}/{self.store}/{found[1]}"} if found else {}

    def choosing(self, project: Project) -> str:
        """Shell lines after which `tool` runs the wrapper's version if that can be had, and otherwise the system's."""
        if found := self.installed(project):
            return f'tool() {{ ~/{shlex.quote(f"{self.store}/{found[1]}/{self.program}")} "$@"; }}\n'
        system = f'tool() {{ {self.program} "$@"; }}\n'
        if not self.distribution(project):
            return system
        own = f'tool() {{ ./{self.script} "$@"; }}\nchmod +x {self.script}\n'
        return f"{own}tool --version || {{ rm -rf ~/{self.store}; {system}}}\n"

    def borrows(self, project: Project) -> tuple[str, ...]:
        return (self.store,) if self.installed(project) else ()
