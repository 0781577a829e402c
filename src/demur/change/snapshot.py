"""Write a tree into a folder."""

from pathlib import Path

from demur.change.git import Repository
from demur.kernel.paths import stays_inside
from demur.records.pin import EXECUTABLE, SUBMODULE, SYMLINK, Edit, Tree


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


def materialise_for_run(repository: Repository, tree: Tree, folder: Path) -> None:
    """With each submodule at its pinned commit, and without bytecode, which Python can prefer to the source."""
    bytecode = filter(is_bytecode, repository.modes(tree))
    materialise(repository, tree.edited(*(Edit(path, None) for path in bytecode)), folder)
    for path, commit in checked_out_submodules(repository, tree).items():
        with Repository(repository.root / path) as submodule:
            if not submodule.commit(commit):
                raise OSError(f"the submodule {path} lacks commit {commit[:12]}; run `git submodule update`")
            materialise_for_run(submodule, Tree(commit), folder / path)


def is_bytecode(path: str) -> bool:
    return "__pycache__/" in path and path.endswith(".pyc")


def checked_out_submodules(repository: Repository, tree: Tree) -> dict[str, str]:
    entries = repository.entries(tree.hash)
    paths = (path for path, mode in repository.modes(tree).items() if mode == SUBMODULE and path in entries)
    return {path: entries[path].blob for path in paths if (repository.root / path / ".git").exists()}
