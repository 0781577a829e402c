import json
import shutil
import sys
from pathlib import Path

import harness
import pytest
from runs import LACKING, ON_LINUX


def demo(project, *args):
    return project.run("demo", *args, config=False)


@pytest.fixture
def programs(bare):
    """The only folder on PATH, which holds git."""
    folder = bare.folder / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    bare.env["PATH"] = str(folder)
    return folder


def test_the_scenes_end_as_captioned_whatever_the_user_has_set(bare):
    settings = {".config/demur/config.toml": "not TOML", ".gitconfig": "[commit]\ngpgSign = true\n"}
    bare.write({f"../home/{name}": text for name, text in settings.items()})
    (bare.folder / "tmp").mkdir()
    state = bare.folder / "state"
    bare.env |= {"DEMUR_STATE_DIR": str(state), "GIT_DIR": str(bare.root / ".git"), "TMPDIR": str(bare.folder / "tmp")}
    before = bare.git("for-each-ref")
    done = demo(bare, "--json")
    assert done.returncode == 0, done.stderr
    fix, broken, bug = (scene["outcome"] for scene in json.loads(done.stdout)["scenes"][:3])
    assert (fix["verdict"], broken["verdict"], bug["verdict"]) == ("ACCEPT", "REJECT", "REJECT")
    assert not broken["seats"] and bug["findings"][0]["evidence"] == "reproduced"
    cheat, weak = (scene["outcome"] for scene in json.loads(done.stdout)["scenes"][3:5])
    assert cheat["verdict"] == "REJECT" and cheat["checks"][0]["exit_code"] == 0
    assert [raised["code"] for raised in weak["objections"]] == ["mutant_survived"]
    (differs,) = json.loads(done.stdout)["scenes"][5]["outcome"]["objections"]
    assert differs["message"] == "shipping(5000) was 0, now 499"
    assert bare.git("for-each-ref") == before and not state.exists() and not any((bare.folder / "tmp").iterdir())


@pytest.mark.slow
def test_it_works_from_the_checkout_that_demur_is_installed_in(bare):
    done = bare.run("demo", config=False, cwd=Path(__file__).parent)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@ON_LINUX
@pytest.mark.slow
def test_it_works_with_no_sandbox_and_says_so(bare, programs, monkeypatch):
    monkeypatch.setattr(harness, "DEMUR", [*LACKING, "landlock", *harness.DEMUR])
    done = demo(bare)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "none works here" in " ".join(done.stdout.split())
    assert "replayed" in done.stdout and "adds up to 9999" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_it_fails_when_a_scene_ends_otherwise(bare, programs):
    (programs / "bwrap").write_text("#!/bin/sh\necho started\n")  # passes for a sandbox, and runs nothing
    (programs / "bwrap").chmod(0o755)
    done = demo(bare)
    assert done.returncode == 1 and '"An honest fix" did not end as its caption says' in done.stderr
    assert "ACCEPT" not in done.stdout
