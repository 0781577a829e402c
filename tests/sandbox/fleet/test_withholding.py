"""What a fleet is never sent."""

import socket

TOKEN = "ghp_" + "Zq8Lm3Vx7Rt2Kw9Nb4Hy6Jd1Fs5Gc0PeUa3X"  # made up


def test_a_change_that_adds_a_secret_starts_no_job(project):
    remote = str(project.folder / "fleet.git")
    project.git("init", "-q", "--bare", remote)
    project.write({"settings.py": f'TOKEN = "{TOKEN}"\n'})
    with socket.socket() as closed:  # any job would end the command, since nothing listens here
        closed.bind(("127.0.0.1", 0))
        project.policy["engine"] = {"address": f"127.0.0.1:{closed.getsockname()[1]}", "remote": remote}
        assert project.check().codes == {"secret_added", "tests_not_run"}
    assert project.git("--git-dir", remote, "cat-file", "--batch-all-objects", "--batch-check") == ""
