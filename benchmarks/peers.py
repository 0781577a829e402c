"""A cold review of one line, with a model that answers at once: beside `python -c pass`, and beside pr-agent.

The test command is `true`. Exits with 1 when a target is missed.
"""

import argparse
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import INSTANT, Project, Sample, by_turns, is_met, machine, small_change

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from model_server import ModelServer

PEER_ANSWER = 'review:\n  relevant_tests: "No"\n  key_issues_to_review: []\n  security_concerns: "No"\n'


def review(project: Project) -> Sample:
    def was_heard(outcome: dict) -> bool:
        return (outcome["verdict"], outcome["tier"], len(outcome["seats"])) == ("ACCEPT", "S", 1)

    return project.demur("review", expect=was_heard)


def peer_review(project: Project, program: Path, server: ModelServer) -> Sample:
    diff, report = (Path(project.env["HOME"], name) for name in ("change.diff", "report.json"))
    diff.write_bytes(project.git("diff"))
    report.unlink(missing_ok=True)
    tokenizers = next(program.parents[1].glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))
    env = {
        "OPENAI__KEY": "made-up",
        "OPENAI__API_BASE": f"{server.url}/v1",
        "CONFIG__MODEL": "gpt-4o",
        "CONFIG__FALLBACK_MODELS": "[]",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "TIKTOKEN_CACHE_DIR": str(tokenizers),
    }
    server.requests.clear()
    sample, _ = project.measure(str(program), "--diff-file", str(diff), "--json-output", str(report), "review", **env)
    if len(server.requests) != 1 or not report.exists() or "review" not in json.loads(report.read_text()):
        sys.exit("pr-agent did not ask the model once and write its review.")
    return sample


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--pr-agent", type=Path, help="its program, in a virtual environment of its own")
    options = parser.parse_args()
    print(machine())
    ours, theirs = ModelServer([{"review": ["calc.py"]}]), ModelServer([{"text": PEER_ANSWER}])
    with tempfile.TemporaryDirectory() as folder, ours, theirs:
        by_command = small_change(Path(folder), INSTANT)
        by_api = small_change(Path(folder), f'{{ backend = "api", model = "gpt-4o", base_url = "{ours.url}/v1" }}')
        works = {
            "python -c pass": lambda: by_command.measure(sys.executable, "-c", "pass")[0],
            "demur review, command": partial(review, by_command),
            "demur review, api": partial(review, by_api),
        }
        if options.pr_agent:
            works["pr-agent review"] = partial(peer_review, by_command, options.pr_agent.absolute(), theirs)
        python, command, api, *peers = by_turns(options.runs, works)
    met = [
        is_met("command, times Python's wall time", command.wall / python.wall, 30),
        is_met("command, megabytes", command.megabytes, 100),
    ]
    for peer in peers:
        for name, sample, share in (("command", command, 0.1), ("api", api, 0.5)):
            met.append(is_met(f"{name}, share of pr-agent's wall time", sample.wall / peer.wall, share))
            met.append(is_met(f"{name}, share of pr-agent's memory", sample.megabytes / peer.megabytes, 0.5))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
