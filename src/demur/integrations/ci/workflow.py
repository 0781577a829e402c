"""The CI job that `demur init --ci` sets up."""

import json
import re
from importlib import metadata, resources
from pathlib import Path

from demur.core.errors import UsageError
from demur.integrations.forges.gitlab import GitLab
from demur.repo.files import read_file
from demur.repo.git import Repository

_PATHS = {"github": ".github/workflows/demur.yml", "gitlab": ".gitlab/demur.yml"}
_STEPS = {
    "github": (
        "Make the environment `demur`, allowed only on the default branch, and add a reviewer's API key to it.",
        "openssl rand -hex 32 | gh secret set DEMUR_CASE_KEY --env demur",
        "Merge the workflow, and require the status `demur`.",
    ),
    "gitlab": (
        "Add the protected variables GITLAB_TOKEN, DEMUR_CASE_KEY (`openssl rand -hex 32`) and a reviewer's API key.",
        "Include the file in .gitlab-ci.yml, and add the webhook that its first lines describe.",
    ),
}
_SOURCE = re.compile(r"(https://|file://|ssh://(git@)?)[\w.:-]*/[\w./~%+-]+(@[\w./-]+)?", re.ASCII)


def plan_workflow(repository: Repository, service: str, source: str | None) -> tuple[Path, str, tuple[str, ...]]:
    """The file's path, its text, and the steps that are left for the person."""
    if service == "auto":
        service = "gitlab" if GitLab(repository).project else "github"
    if source and not _SOURCE.fullmatch(source := source.removeprefix("git+")):
        raise UsageError("--from is not a git URL, or holds a login.", "Give it as https://HOST/PATH@COMMIT.")
    text, steps = resources.files(__package__).joinpath(f"templates/{service}.yml").read_text(), _STEPS[service]
    if source := source or _own_source():
        text = re.sub(r"(?m)(?<= DEMUR_SOURCE: ).*", json.dumps(source), text)
    else:
        steps = ("Set the CI variable DEMUR_SOURCE to demur's git URL, as https://HOST/PATH@COMMIT.", *steps)
    path = repository.root / _PATHS[service]
    if path.is_symlink() or (path.exists() and not (path.is_file() and read_file(path) == text.encode())):
        raise UsageError(f"{path} already exists.", "Edit it, or remove it and run `demur init --ci` again.")
    return path, text, steps


def _own_source() -> str | None:
    """The very commit that this demur was installed from, if that was a git URL."""
    origin = json.loads(metadata.distribution("demur").read_text("direct_url.json") or "{}")
    source = f"{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id', '')}"
    return source if source.startswith("https://") and _SOURCE.fullmatch(source) else None
