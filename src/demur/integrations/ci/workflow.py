"""The CI job that `demur init --ci` sets up."""

import json
import re
from importlib import metadata, resources
from pathlib import Path

from demur.core.errors import UsageError
from demur.integrations.forges.gitlab import GitLab
from demur.repo.files import read_file
from demur.repo.git import Repository

_TEMPLATES = {
    "github": {".github/workflows/demur-start.yml": "github-start.yml", ".github/workflows/demur.yml": "github.yml"},
    "gitlab": {".gitlab/demur.yml": "gitlab.yml"},
}
_STEPS = {
    "github": (
        "Make the environment `demur`, allowed only on the default branch, for the secrets below. "
        "A private repository on the Free plan has none: use repository secrets.",
        "Add the secrets DEMUR_CASE_KEY (`openssl rand -hex 32`) and a reviewer's API key.",
        "So that no change can forge the status, install a GitHub App of your own that may write contents, pull "
        "requests and commit statuses. Add its variable DEMUR_APP_CLIENT_ID and its secret DEMUR_APP_KEY.",
        "Merge both workflows. Require the status `demur` from that app, and a merge queue or up-to-date branches.",
    ),
    "gitlab": (
        "Add the protected variables GITLAB_TOKEN, DEMUR_CASE_KEY (`openssl rand -hex 32`) and a reviewer's API key.",
        "Include the file in .gitlab-ci.yml, and add the webhook that its first lines describe.",
        'Under Settings > Merge requests, turn on "Pipelines must succeed" and "All threads must be resolved".',
    ),
}
_SOURCE = re.compile(r"(https://|file://|ssh://(git@)?)[\w.:-]*/[\w./~%+-]+(@[\w./-]+)?", re.ASCII)


def plan_workflow(repository: Repository, service: str, source: str | None) -> tuple[dict[Path, str], tuple[str, ...]]:
    """The text of each file, and the steps that are left for the person."""
    if service == "auto":
        service = "gitlab" if GitLab(repository).project else "github"
    if source and not _SOURCE.fullmatch(source := source.removeprefix("git+")):
        raise UsageError("--from is not a git URL, or holds a login.", "Give it as https://HOST/PATH@COMMIT.")
    steps: tuple[str, ...] = _STEPS[service]
    if not (source := source or _own_source()):
        steps = ("Set the CI variable DEMUR_SOURCE to demur's git URL, as https://HOST/PATH@COMMIT.", *steps)
    files = {repository.root / path: _filled(template, source) for path, template in _TEMPLATES[service].items()}
    for path, text in files.items():
        if path.is_symlink() or (path.exists() and not (path.is_file() and read_file(path) == text.encode())):
            raise UsageError(f"{path} already exists.", "Edit it, or remove it and run `demur init --ci` again.")
    return files, steps


def _filled(template: str, source: str | None) -> str:
    text = resources.files(__package__).joinpath("templates", template).read_text()
    return re.sub(r'vars\.DEMUR_SOURCE|(?<=DEMUR_SOURCE: )""', f"'{source}'", text) if source else text


def _own_source() -> str | None:
    """The very commit that this demur was installed from, if that was a git URL."""
    origin = json.loads(metadata.distribution("demur").read_text("direct_url.json") or "{}")
    source = f"{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id', '')}"
    return source if source.startswith("https://") and _SOURCE.fullmatch(source) else None
