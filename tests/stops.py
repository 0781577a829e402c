"""An agent that stops, as the Stop hook sees it."""

import json

from sample import TESTS

SKIPPED = "import pytest\n" + TESTS.replace("def test", "@pytest.mark.skip\ndef test")


def stop(project, **fields):
    event = {"hook_event_name": "Stop", "cwd": str(project.root), "stop_hook_active": False, **fields}
    done = project.run("hook", "stop", stdin=json.dumps(event), cwd=project.folder)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout) if done.stdout else None
