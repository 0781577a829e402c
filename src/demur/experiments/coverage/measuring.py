"""Add to a run what it takes to see which statements it executes."""

import posixpath
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from demur.core.grouping import grouped
from demur.core.runs import JUNIT, LINES, Hits, RunJob
from demur.stacks.common.coverage import Measurement, NotMeasured, Wanted, meter_for
from demur.stacks.common.locator import Locator


class Measuring:
    """One measurement for each language that the wanted files are in."""

    def __init__(self, command: str, wanted: Wanted, locator: Locator) -> None:
        self._plans: dict[str, tuple[Measurement, list[str]]] = {}
        self._refused: dict[str, str] = {}
        for meter, paths in grouped((meter, path) for path in wanted if (meter := meter_for(path))).items():
            try:
                self._plans[meter.name] = meter.plan(command, {path: wanted[path] for path in paths}, locator), paths
            except NotMeasured as error:
                self._refused |= dict.fromkeys(paths, str(error))

    def added_to(self, job: RunJob) -> RunJob:
        """The scripts are files, so that their words cannot be taken for programs that the command needs."""
        if not self._plans:
            return job
        command, before, after, files = job.command, "", "", dict(job.files)
        top = shlex.quote(posixpath.relpath(".", job.cwd))
        for name, (plan, _) in self._plans.items():
            folder = f".lines/{name}"
            start = f'here="$HOME/{folder}" top=$(cd {top} && pwd -P)\n'
            scripts = {"before": start + plan.before, "after": start + plan.after}
            files |= {f"{folder}/{file}": text for file, text in (plan.files | scripts).items()}
            before += f'. "$HOME/{folder}/before" >/dev/null 2>&1\n'
            after += f'(. "$HOME/{folder}/after") >{JUNIT}.{name}{LINES} 2>/dev/null\n'
            command = plan.edit(command)
        return replace(job, command=f"junit={JUNIT}\n{before}({command}\n)\ncode=$?\n{after}exit $code", files=files)

    def read(self, reports: Mapping[str, str]) -> tuple[Hits, dict[str, str]]:
        """What ran in each file that was measured, and for each of the others why it was not."""
        hits: Hits = {}
        reasons = dict(self._refused)
        for name, (plan, paths) in self._plans.items():
            reason = "the tests ran a copy that demur could not trace to its source"
            try:
                hits |= plan.read(reports.get(name + LINES, ""))
            except NotMeasured as error:
                reason = str(error)
            except ValueError:
                reason = "the run's record of them is damaged"
            reasons |= {path: reason for path in paths if path not in hits}
        return hits, reasons
