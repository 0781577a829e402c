"""Write a tree into a folder."""

from pathlib import Path

from demur.change.git import Repository
from demur.kernel.paths import stays_inside
from demur.records.pin import EXECUTABLE, SUBMODULE, SYMLINK, Tree


def materialise(repository: Repository, tree: Tree, folder: Path) -> None:
    """Raises OSError when the tree cannot be written as it is."""
    entries = repository.entries(tree.hash)
    edited = {edit.path: edit.content for edit in tree.edits}
    folder.mkdir(parents=True, exist_ok=True)
    folders = {folder}
    # Links come last, so that no file is ever written through one.
    for path, mode in sorted(repository.modes(tree).items(), key=lambda item: item[1] == SYMLINK):
        target = folder / path
        if not stays_inside(path) or (mode == SYMLINK and not target.resolve().is_relative_to(folder.resolve())):
            raise OSError(f"{path} would leave the snapshot")
        if target.parent not in folders:
            target.parent.mkdir(parents=True, exist_ok=True)
            folders.add(target.parent)
        if mode == SUBMODULE:
            target.mkdir(exist_ok=True)
            continue
        content = edited[path] if path in edited else repository.blob(entries[path].blob)
        if content is None:
            raise OSError(f"git does not have the content of {path}")
        if mode == SYMLINK:
            target.symlink_to(content.decode(errors="surrogateescape"))
        else:
            target.write_bytes(content)
            if mode == EXECUTABLE:
                target.chmod(0o755)
