"""`demur mcp`, through the SDK's own client, which holds each result to its tool's schema."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import builds
import pytest
from harness import PYTHON
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from sample import finding, reproduction

pytestmark = pytest.mark.slow


@asynccontextmanager
async def connected(project, *flags):
    program, *args = project.command("mcp", *flags)
    server = StdioServerParameters(command=program, args=args, cwd=project.root, env=project.env)
    async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session


def test_an_author_gets_a_review_and_its_details(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.write({"demur.py": "raise SystemExit('not the real one')\n"})
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async def talk():
        async with connected(project, "--author", "anthropic") as session:
            calls = [("check", {"no_run": True}), ("review", {}), ("show", {}), ("show", {"id": "R1-F1"}), ("gaps", {})]
            return [(await session.call_tool(*call, progress_callback=hear)).structured_content for call in calls]

    checked, reviewed, shown, objection, gaps = asyncio.run(talk())
    assert (checked["status"], checked["checks"], reviewed["verdict"]) == ("passed", [], "REJECT")
    assert (shown, objection["code"], gaps["gaps"]) == (reviewed, "finding_confirmed", [])
    assert any("R1" in message for message in heard)


def test_the_tools_and_a_verdict_cost_few_tokens(project):
    project.commit({f"drop{n}.sql": f"DROP TABLE orders{n};\n" for n in range(60)})

    async def talk():
        async with connected(project) as session:
            calls = [("check", {"no_run": True}), ("show", {"all": True})]
            return await session.list_tools(), *[await session.call_tool(*call) for call in calls]

    tools, short, whole = asyncio.run(talk())
    assert len(tools.model_dump_json(by_alias=True, exclude_none=True)) < 6000 and len(short.content[0].text) < 4000
    listed, every = json.loads(short.content[0].text), whole.structured_content["objections"]
    assert len(listed["objections"]) + listed["omitted"]["objections"] == len(every) >= 60
    assert listed["status"] == "failed" and listed["objections"][0].items() <= every[0].items()


def test_a_review_outlasts_the_call_and_is_collected(project):
    started, go = project.folder / "started", project.folder / "go"
    command = f"echo >> {started}; until [ -e {go} ]; do sleep 0.05; done"
    project.policy |= {"sandbox": {"kind": "none"}, "tests": {"command": command}}
    project.reviewer("openai")

    async def talk():
        async with connected(project, "--author", "anthropic") as session:
            call = asyncio.create_task(session.call_tool("review"))
            while not started.exists():
                await asyncio.sleep(0.05)
            call.cancel()
            await session.list_tools()
            go.touch()
            return [(await session.call_tool(tool)).structured_content for tool in ("show", "review")]

    shown, again = asyncio.run(asyncio.wait_for(talk(), 120))
    assert (shown["verdict"], again["verdict"], len(project.calls())) == ("ACCEPT", "ACCEPT", 1)


def test_an_author_cannot_choose_the_rules(project):
    rules = ("config", "base", "head", "contract", "case", "test_command", "author", "same_family", "attended", "cwd")
    calls = [(tool, {rule: "x"}) for tool in ("review", "check", "resume") for rule in rules]

    async def talk():
        async with connected(project) as session:
            tools = (await session.list_tools()).tools
            others = [("decide", {}), ("resume", {"branch": "--config=x"}), ("show", {"id": "\0"})]
            return tools, [await session.call_tool(*call) for call in calls + others]

    tools, (*refused, decided, as_flag, unspeakable) = asyncio.run(talk())
    assert [tool.name for tool in tools] == ["review", "check", "show", "gaps", "build", "resume"]
    assert all(result.is_error and "unknown field" in result.content[0].text for result in refused)
    assert decided.is_error and unspeakable.is_error
    assert as_flag.is_error and as_flag.content[0].text.startswith("demur: There is no build called --config=x")


def test_a_build_waits_for_a_person(tmp_path):
    project = builds.site(tmp_path, **builds.script(["alpha"]))

    async def talk():
        async with connected(project) as session:
            started = await session.call_tool("build", {"request": "Add doubling", "pattern": "standard"})
            waiting = await session.call_tool("resume")
            project.run("decide", "proceed")
            return [result.structured_content for result in (started, waiting, await session.call_tool("resume"))]

    started, waiting, further = asyncio.run(talk())
    assert started["status"] == waiting["status"] == "pending"
    assert len(started["phases"]) == len(waiting["phases"]) < len(further["phases"])


def test_a_contract_in_a_request_is_the_authors_own(tmp_path):
    project = builds.site(tmp_path, test=[builds.red("alpha")], code=[builds.green("alpha")])
    request = "# Add doubling\n\n## Acceptance criteria\n\n- It doubles. `test: *test_alpha`\n"

    async def talk():
        async with connected(project) as session:
            return await session.call_tool("build", {"request": request, "pattern": "quick-fix"})

    assert "the contract is the author's own" in asyncio.run(talk()).structured_content["disclosures"]


def test_cancelling_a_call_ends_its_tests(project):
    note = project.folder / "pid"
    code = f"import os, time; open('{note}.new', 'w').write(str(os.getpid())); os.rename('{note}.new', '{note}')"
    project.policy |= {"sandbox": {"kind": "none"}, "tests": {"command": f'{PYTHON} -c "{code}; time.sleep(300)"'}}

    async def talk():
        async with connected(project) as session:
            call = asyncio.create_task(session.call_tool("check"))
            while not note.exists():
                await asyncio.sleep(0.05)
            call.cancel()
            await session.call_tool("check", {"no_run": True})  # waits for the case's lock
            with pytest.raises(ProcessLookupError):
                for _ in range(600):  # an orphan lingers until the system reaps it
                    os.kill(int(note.read_text()), 0)
                    await asyncio.sleep(0.05)

    asyncio.run(asyncio.wait_for(talk(), 120))


def test_a_missing_extra_is_one_message_with_the_remedy():
    code = "import sys; sys.modules['mcp'] = None; from demur.__main__ import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "mcp"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 2) and "[mcp]" in done.stderr
