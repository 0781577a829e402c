"""`demur doctor --fix`, against servers and files that each test sets up itself."""

import json
import os
import pty
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import tomllib
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from changes import needs
from harness import PYTHON, Project

from demur.cli.doctor.fix.secrecy import path_is_secret
from demur.experiments.results.services import ports_in, sockets_in

slow = pytest.mark.slow
SHOP = {
    "shop.py": "def total(count):\n    return count * 3\n",
    "test_shop.py": "from shop import total\n\n\ndef test_total():\n    assert total(2) == 6\n",
    ".gitignore": ".env\ndata/\nprices.py\n",
}
HONEST = {"shop.py": "def total(count):\n    return 3 * count\n"}
PASSWORD = "vq7Zk2" + "Lr9xTb4Wn8"
READS_DOTENV = """from pathlib import Path

from shop import total


def test_settings():
    settings = dict(line.split("=") for line in Path(".env").read_text().split())
    assert total(2) == 6, settings
"""


def shop(tmp_path, files, kind="auto"):
    project = Project(tmp_path, SHOP | files)
    project.policy["sandbox"]["kind"] = kind
    project.commit(HONEST)
    return project


def fix(project, *flags, **options):
    done = project.run("doctor", "--fix", "--json", *flags, **options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == int(not report["ok"])
    report["answers"] = {each["offer"]["what"]: (each["answer"], each["offer"]["wins"]) for each in report["offers"]}
    return report


def saved(project):
    files = list((project.folder / "home/.config/demur/grants").glob("*"))
    return tomllib.loads(files[0].read_text()) if files else None


def at_a_terminal(project, *answers):
    ours, theirs = pty.openpty()
    os.write(ours, "".join(f"{answer}\n" for answer in answers).encode())
    command = project.command("doctor", "--fix")
    with subprocess.Popen(command, cwd=project.root, env=project.env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    return shown.decode()


def connecting(port):
    return (
        "import os\nimport socket\n\nimport pytest\n\n\n@pytest.fixture(autouse=True)\ndef database():\n"
        f'    socket.create_connection(("127.0.0.1", {port})).close()\n'
    )


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@slow
@pytest.mark.parametrize("kind", [pytest.param("bubblewrap", marks=needs("bwrap")), "landlock"])
def test_a_service_on_loopback_is_reached(tmp_path, port, kind):
    project = shop(tmp_path, {"conftest.py": connecting(port)}, kind)
    assert project.check().codes == {"tests_not_run"}
    assert fix(project, "--yes")["answers"] == {f"port {port}": ("agreed", 1)}
    assert project.check()["status"] == "passed"
    assert not project.git("status", "--porcelain")


def test_with_nobody_to_ask_it_only_shows_and_never_runs_the_change(tmp_path, port):
    project = shop(tmp_path, {"reach.py": f'import socket\nsocket.create_connection(("127.0.0.1", {port}))\n'})
    project.policy["tests"]["command"] = f"{PYTHON} reach.py"
    project.commit({"reach.py": "raise SystemExit('the change ran')\n"})
    done = project.run("doctor", "--fix")
    assert done.returncode == 1 and f"Proposed: port {port}" in done.stdout and f"ports = [{port}]" in done.stdout
    assert "tests: passes" in done.stdout and saved(project) is None


@slow
def test_a_variable_and_its_port_win_together_and_the_rest_is_dropped(tmp_path, port):
    test = """import os, socket, pytest


def is_up():
    host, _, port = os.environ.get("SHOP_STORE", ":0").partition(":")
    return host and not socket.socket().connect_ex((host, int(port))) and os.environ.get("SHOP_COLOUR", "red")


@pytest.mark.skipif(not is_up(), reason="later")
def test_store():
    assert is_up()
"""
    project = shop(tmp_path, {"test_store.py": test})
    project.env |= {"SHOP_STORE": f"127.0.0.1:{port}", "SHOP_COLOUR": "blue"}
    report = fix(project, "--yes")
    assert saved(project) == {"version": 1, "sandbox": {"env": ["SHOP_STORE"], "ports": [port]}}
    assert (report["checks"][0]["passed_before"], report["checks"][0]["passed"]) == (1, 2)
    assert Path(report["saved_in"]).stat().st_mode & 0o077 == 0


@slow
def test_a_secret_needs_a_person_and_is_then_masked(tmp_path):
    project = shop(tmp_path, {"test_settings.py": READS_DOTENV})
    project.write({".env": f"DB_PASSWORD={PASSWORD}\n"})
    report = fix(project, "--yes")
    assert report["answers"] == {"the ignored path .env": ("declined", 1)} and not report["ok"]
    assert saved(project) is None and "test_settings.py" in report["never_run"]
    assert [each["cause"] for each in report["causes"]] == ["the ignored path .env is not granted"]
    shown = at_a_terminal(project, "yes")
    assert "It holds a secret" in shown and saved(project)["tests"] == {"carry": [".env"]}
    project.commit({"shop.py": "def total(count):\n    return count\n"})
    done = project.run("check", "--base", "main", "--json")
    assert done.returncode == 1 and "DB_PASSWORD" in done.stdout and PASSWORD not in done.stdout + shown


@slow
def test_a_worktree_gets_the_main_checkouts_stock_settings(tmp_path):
    stock = f"DB_PASSWORD={PASSWORD[:8]}\n"
    project = shop(tmp_path, {"test_settings.py": READS_DOTENV, ".env.example": stock})
    project.write({".env": stock})
    project.git("worktree", "add", "-q", "-b", "task", str(tree := tmp_path / "task"))
    assert fix(project, "--yes", cwd=tree)["answers"] == {"the ignored path .env": ("agreed", 1)}
    assert fix(project)["answers"] == {}


@slow
def test_an_example_and_a_generator_become_steps_that_follow_the_change(tmp_path):
    files = {
        "test_settings.py": READS_DOTENV,
        ".env.example": "MODE=test\n",
        "scripts/generate.sh": 'echo "PRICE = 3" > prices.py\n',
        "test_prices.py": "def test_price():\n    import prices\n\n    assert prices.PRICE == 3\n",
    }
    project = shop(tmp_path, files)
    project.write({"prices.py": "PRICE = 3\n"})
    assert fix(project, "--yes")["ok"]
    steps = ["test -e .env || cp .env.example .env", "bash scripts/generate.sh"]
    assert saved(project) == {"version": 1, "prepare": [{"command": step} for step in steps]}
    project.commit({"scripts/generate.sh": 'echo "PRICE = 4" > prices.py\n'})
    assert project.check().codes == {"tests_failed"}


@slow
def test_a_file_outside_is_granted_alone(tmp_path):
    (rates := tmp_path / "home/samples/rates.csv").parent.mkdir(parents=True)
    rates.write_text("3")
    project = shop(tmp_path / "shop", {"test_rates.py": f"def test_rates():\n    open({str(rates)!r}).close()\n"})
    assert fix(project, "--yes")["answers"] == {f"the path {rates}": ("agreed", 1)}


@slow
def test_it_says_that_nothing_listens_and_switches_no_test_off(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        test = connecting('int(os.environ["STORE_PORT"])') + "\n\ndef test_store():\n    assert True\n"
        project = shop(tmp_path, {"test_store.py": test, "compose.yaml": f"ports: ['{port}:80']\n"})
        project.env["STORE_PORT"] = str(port)
        report = fix(project, "--yes")
    [cause] = report["causes"]
    assert cause["cause"] == f"nothing listens on port {port}" and "docker compose up" in cause["remedy"]
    assert tomllib.loads(report["never_run"]) == {"tests": {"never_run": ["test_store.py"]}}
    assert saved(project) is None


@slow
def test_a_registry_that_the_change_adds_is_agreed_to(tmp_path):
    (page := tmp_path / "index/money").mkdir(parents=True)
    with zipfile.ZipFile(page / "money-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("money.py", "")
        wheel.writestr("money-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: money\nVersion: 1\n")
        wheel.writestr("money-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("money-1.dist-info/RECORD", "")
    test = "import unittest\n\n\nclass Shop(unittest.TestCase):\n    def test_it(self):\n        import shop\n"
    project = shop(tmp_path, {"requirements.txt": "", "test_shop.py": test})
    project.policy["tests"]["command"] = "python3 -m unittest"
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=page.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        index = f"http://127.0.0.1:{server.server_port}"
        project.commit({"requirements.txt": f"--index-url {index}\nmoney==1\n", "shop.py": "import money\n"})
        what = f"downloading from {index}, which this change adds"
        assert fix(project)["answers"] == {what: ("waiting", 0)}
        assert fix(project, "--yes")["answers"] == {what: ("agreed", 0)}
        server.shutdown()
    lines = {each["subject"]: each for each in json.loads(project.run("doctor", "--json").stdout)["diagnoses"]}
    assert lines["check tests"]["status"] == "ok" and "made in" in lines["environment"]["message"]


def test_answers_add_to_the_policy_and_a_later_format_is_refused(tmp_path):
    project = shop(tmp_path, {})
    project.policy["sandbox"]["env"] = ["FIRST"]
    project.policy["tests"]["command"] = 'test "$FIRST$SECOND" = 12 || { echo "SECOND is not set"; exit 1; }'
    project.env |= {"FIRST": "1", "SECOND": "2"}
    path = Path(fix(project, "--yes")["saved_in"])
    assert project.check()["status"] == "passed"
    path.write_text(path.read_text().replace("version = 1", "version = 2"))
    done = project.run("check")
    assert done.returncode == 2 and str(path) in done.stderr


@pytest.mark.parametrize(
    ("text", "ports"),
    [
        ("connect ECONNREFUSED 127.0.0.1:6390", [6390]),
        ('connection to server at "localhost" (::1), port 5433 failed', [5433]),
        ("Connect call failed ('127.0.0.1', 5000)", [5000]),
        ("DB_PORT=3307\r\nport: process.env.PORT || 8080", [3307, 8080]),
        ("postgresql+psycopg://shop:shop@localhost/shop redis://127.0.0.1", [5432, 6379]),
        ('on socket "/var/run/postgresql/.s.PGSQL.5544" failed', [5544]),
        ("postgres://db.example.com/shop export 80 report: 22 port 99999", []),
    ],
)
def test_the_ports_that_a_text_names(text, ports):
    assert ports_in(text) == ports


def test_only_a_databases_socket_is_a_candidate():
    assert sockets_in("/srv/a/docker.sock or '/srv/b/.s.PGSQL.5432'") == ["/srv/b/.s.PGSQL.5432"]


@pytest.mark.parametrize("dress", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("name", "text", "is_secret"),
    [
        (".env", "SECRET_KEY=Xk29fj3Lq0zz\nPORT=8080\nSMTP_PSWD=\n", False),
        (
            ".env",
            'SECRET_KEY="Xk29fj3Lq0zz"\nDB_PASSWORD=changeme\nURL=postgres://postgres:postgres@localhost/a\n',
            False,
        ),
        (".env", "SECRET_KEY=Xk29fj3Lq0zy\n", True),
        (".env", "DB_PASSWORD=tiger\n", True),
        (".env", "URL=postgres://shop:tiger@localhost/a\n", True),
        ("settings.json", f'{{\n  "token": "{PASSWORD}"\n}}\n', True),
        ("server.key", "anything\n", True),
        ("rates.csv", "day,rate\n1,3\n", False),
    ],
)
def test_what_holds_a_secret(tmp_path, dress, name, text, is_secret):
    (tmp_path / name).write_bytes(dress(text).encode())
    assert path_is_secret(tmp_path / name, stock={("SECRET_KEY", "Xk29fj3Lq0zz")}) is is_secret


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            while subprocess.run(is_ready, capture_output=True).returncode:
                assert server.poll() is None
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def postgres():
    """Its port, and the folder of its socket."""
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses
            options["user"] = pwd.getpwnam("nobody").pw_uid
            shutil.chown(folder, options["user"])
            Path(folder).chmod(0o755)  # root has no privilege inside the sandbox
        initdb = [programs / "initdb", "--no-sync", "-Atrust", "-Ushop", "--no-locale", "data"]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        command = [programs / "postgres", "-Ddata", f"-p{port}", "-h127.0.0.1", f"-k{folder}", "-F"]
        with serving(command, [programs / "pg_isready", "-h127.0.0.1", f"-p{port}"], **options):
            yield port, folder


def with_client(command, answer, other_port):
    """A suite that asks a real server, and that fails if a second server can be reached as well."""
    return f"""import os, socket, subprocess


def test_query():
    done = subprocess.run({command!r}, shell=True, capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr)
    assert done.stdout.strip() == {answer!r}


def test_the_other_server_is_out_of_reach():
    assert socket.socket().connect_ex(("127.0.0.1", {other_port}))
"""


@slow
@needs("psql")
def test_postgresql_is_reached_through_one_port_and_migrated(tmp_path, postgres, port):
    files = {
        "test_store.py": with_client('psql "$DATABASE_URL" -Atc "select count(*) from orders"', "0", port),
        "scripts/migrate.sh": 'psql "$DATABASE_URL" -c "create table if not exists orders ()"\n',
    }
    project = shop(tmp_path, files)
    project.env["DATABASE_URL"] = f"postgresql://shop@127.0.0.1:{postgres[0]}/postgres"
    project.env["PGPORT"] = str(postgres[0])
    project.policy["sandbox"]["env"] = ["PGPORT"]
    fix(project, "--yes")
    sandbox = {"env": ["DATABASE_URL"], "ports": [postgres[0]]}
    assert saved(project) == {"version": 1, "sandbox": sandbox, "prepare": [{"command": "bash scripts/migrate.sh"}]}
    outcome = project.check()
    assert outcome["status"] == "passed" and outcome["checks"][0]["passed"] == 3


@slow
@needs("psql")
@needs("bwrap")
def test_postgresql_is_reached_through_its_socket(tmp_path, postgres, port):
    query = f'psql -h {postgres[1]} -p {postgres[0]} -U shop postgres -Atc "select 1"'
    project = shop(tmp_path, {"test_store.py": with_client(query, "1", port)}, "bubblewrap")
    assert fix(project, "--yes")["checks"][0]["passed"] == 3
    assert saved(project) == {"version": 1, "sandbox": {"read": [f"{postgres[1]}/.s.PGSQL.{postgres[0]}"]}}


@slow
@needs("redis-server")
def test_redis_is_reached_through_one_port(tmp_path, port):
    ping = ["redis-cli", "-h", "127.0.0.1", "-p", own := str(free_port()), "ping"]
    with serving(["redis-server", "--bind", "127.0.0.1", "--port", own, "--save", ""], ping, cwd=tmp_path):
        project = shop(tmp_path, {"test_store.py": with_client(" ".join(ping), "PONG", port)}, "landlock")
        assert fix(project, "--yes")["answers"] == {f"port {own}": ("agreed", 1)}
        outcome = project.check()
    assert outcome["status"] == "passed" and outcome["checks"][0]["passed"] == 3
