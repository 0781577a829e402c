"""The packages that a Node project and the projects above it declare, for whatever purpose."""

import shlex
from pathlib import Path

from demur.stacks.common.declared import Declared
from demur.stacks.common.project import Project
from demur.stacks.node.manifest import MANIFEST, manager_of, manifest_of, members_of, root_of


def declared_by(project: Project) -> Declared | None:
    if not project.has(MANIFEST):
        return None
    root, own = root_of(project), manifest_of(project)
    siblings = [manifest_of(each) for each in members_of(root)]
    # Node looks in every folder above, and most package managers put a workspace's packages in its root.
    manifests = [*map(manifest_of, project.above()), *siblings]
    named = {name for each in manifests for name in (*each.dependencies, *each["peerDependencies"].texts)}
    named -= {each.name for each in siblings}
    provided = {name.removeprefix("@types/") for name in named} | {each.name for each in manifests}
    required = own.dependencies.keys() - {each.name for each in siblings}
    lock = next((root.path(name) for name in manager_of(root).locks if root.has(name) and name != "bun.lockb"), "")
    script = Path(__file__).with_name("installed.cjs").read_text()
    return Declared(required, named, named, lock, f"node -e {shlex.quote(script)}", provided)
