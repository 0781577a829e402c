import os
import time

import pytest

from demur.core.runs import Run
from demur.sandbox import run_cache
from demur.sandbox.run_cache import RunCache, Watched


@pytest.fixture
def site(tmp_path):
    for name in ("site", "other"):
        (tmp_path / name / "money/__pycache__").mkdir(parents=True)
        (tmp_path / name / "money/tax.py").write_text(name[0])
    time.sleep(0.02)  # a file as new as the run counts as edited
    return tmp_path / "site"


def runs_afresh(site, meanwhile=lambda: None):
    """Whether a new command runs the job."""
    ran = []

    def run():
        ran.append(meanwhile())
        return Run(0), "key"

    RunCache(site.parent).get(["key"], run, lambda run: True, [Watched(site, ("__pycache__",))])
    return bool(ran)


def edit(site):
    """It keeps the file's size and modification time."""
    before = (file := site / "money/tax.py").stat()
    file.write_text("x")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "edit": edit,
    "add": lambda site: (site / "money/new").mkdir(),
    "remove": lambda site: (site / "money/tax.py").unlink(),
    "rename": lambda site: (site / "money").rename(site / "cash"),
    "link to an older folder": lambda site: (site.rename(site.with_name("old")), site.symlink_to("other")),
    "remove all": lambda site: site.rename(site.with_name("old")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_result_is_reused_until_a_package_changes(site, change):
    assert runs_afresh(site)
    (site / "money/__pycache__/tax.pyc").touch()
    (site / "__pycache__").mkdir()
    assert not runs_afresh(site)
    CHANGES[change](site)
    assert runs_afresh(site)


def test_an_edit_during_the_run_is_noticed(site):
    assert runs_afresh(site, meanwhile=lambda: edit(site)) and runs_afresh(site)


def test_packages_are_not_scanned_when_nothing_can_be_reused(site, monkeypatch):
    monkeypatch.setattr(run_cache, "_last_change", lambda watched: pytest.fail("scanned"))
    assert runs_afresh(site)


def test_an_edit_is_noticed_where_the_file_systems_clock_cannot_be_read(site, monkeypatch):
    monkeypatch.setattr(run_cache.tempfile, "TemporaryFile", lambda dir: dir.open("w"))
    assert runs_afresh(site) and not runs_afresh(site)
    edit(site)
    assert runs_afresh(site)
