"""How a stack describes its toolchain, its installed packages, and the way to install them.

A *place* in a run is a path from the snapshot's root, or from the run's own home folder if it starts with `~/`. In the
values of variables, `{tree}` and `{home}` stand for those two folders.
"""

from pathlib import Path
from typing import Literal

from msgspec import field

from demur.core.record import Record
from demur.stacks.common.parsing import read_file


class Toolchain(Record, frozen=True):
    """What a run gets of the user's compilers, interpreters and downloads."""

    parts: dict[str, str] = field(default_factory=dict)
    """What else of an installation a run may read, by a path that marks it: `{"bin/cmake": "share/cmake*"}`."""
    managers: dict[str, str] = field(default_factory=dict)
    """The variable that says where a version manager is, and its place under home otherwise."""
    prefixes: tuple[str, ...] = ()
    """Variables that name an installation."""
    readable: tuple[str, ...] = ()
    """The variables in `managers` whose whole folder a run may read, since it holds no login: `RUSTUP_HOME`."""
    active: tuple[str, ...] = ()
    """The variables in `prefixes` that name the user's active environment. Installers do not get them."""
    variables: tuple[str, ...] = ()
    """Others that are passed as they are, such as a chosen version."""
    stores: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Downloaded packages: their place under home, and each `VARIABLE/folder` that moves them."""
    package_stores: tuple[str, ...] = ()
    """Those of the `stores` that hold the source of a project's dependencies."""
    system: tuple[str, ...] = ()
    """Where the system keeps installed packages, outside the folders that every run reads."""
    installs: tuple[str, ...] = ()
    """Globs, in an installation, of the folders whose time changes when a package is installed."""
    project_programs: tuple[str, ...] = ()
    """The folders in a project to which its own programs are installed."""
    registry_variables: str = ""
    """A pattern for the variables that say how to reach a registry."""
    registry_files: tuple[str, ...] = ()
    """The files under home that do. They may hold logins, so only a download that runs no code gets them."""
    always: dict[str, str] = field(default_factory=dict)
    """Variables for every run."""
    by_sandbox: dict[str, dict[str, str]] = field(default_factory=dict)
    """Variables for the runs in one kind of sandbox."""
    offline: dict[str, str] = field(default_factory=dict)
    """Variables for a run with no network. A key that starts with `~/` is a file to write instead."""


class Place(Record, frozen=True):
    """Somewhere to look for installed packages: a checkout, or what a recipe or `tests.setup` left."""

    tree: Path
    home: Path
    origin: Path
    """The path that `tree` had when they were installed, which their scripts and links name."""
    is_made: bool
    """demur made it from this very manifest. Code has run there, so a link in it must not be followed."""
    can_mount: bool
    """The sandbox can show a folder at another path."""
    is_mounted: bool
    """A run sees its snapshot at `origin`, so those scripts and links lead to the snapshot as they are."""
    is_wrapped: bool = False
    """A run has the programs of a container's image, of which nothing can be seen from here."""

    def folder(self, name: str) -> Path | None:
        """The folder at this path from the tree's root, or from home if it starts with `~/`. None if there is none."""
        path = self.home / name[2:] if name.startswith("~/") else self.tree / name
        return path if path.is_dir() and (not self.is_made or path.resolve() == path) else None

    def text(self, name: str) -> str:
        """The text of the file at this path from the tree's root. Empty if a link leads to it."""
        return read_file(path) if (path := self.tree / name).resolve() == path else ""


class Folder(Record, frozen=True):
    """Installed packages that a run gets. It cannot change them for anyone else."""

    place: str
    source: Path
    use: Literal["read", "extend", "copy"] = "read"
    """`read` mounts or links the folder. With `extend`, tools may add entries to it. `copy` gives the run its own."""
    programs: str = ""
    """Its folder of programs, which leads PATH for a command that runs at or under the folder that holds this one."""
    caches: tuple[str, ...] = ()
    """The names of entries that a run must not see, since they may have been built from other code."""
    origin: Path | None = None
    """Where its scripts and links expect the snapshot, if that is not where the run has it."""
    opened: tuple[str, ...] = ()
    """Globs of the folders in it that hold such scripts and links."""
    rewritten: tuple[str, ...] = ()
    """Globs of those scripts."""


class Environment(Record, frozen=True):
    """The installed packages and the variables that a project's commands run with."""

    lacks: str = ""
    """Why none fits, such as "tax 9.0.0 is not installed". demur then makes one by the stack's `recipe`."""
    folders: tuple[Folder, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    """Variables. A key that starts with `~/` is a file to write instead."""
    tools: tuple[Path, ...] = ()
    """Further folders of programs that it needs, such as that of the Python behind a venv."""
    watched: tuple[Path, ...] = ()
    """Folders of packages that a run reads besides `folders`. A result is recalled only while they are unchanged."""
    unwatched: tuple[str, ...] = ()
    """The names of entries in those that change whenever the packages are used."""
    generate: str = ""
    """A shell command that makes the project's generated files. Each run starts with it, in the project's folder."""
    generates_with: tuple[str, ...] = ()
    """The names of the other stacks whose dependencies that command needs."""
    caveats: tuple[str, ...] = ()
    """How it differs from what a contributor would install, such as "without fastlint". Further lines are detail."""
    interpreter: str = ""
    """Its name and version, where a recipe chooses one."""


class Recipe(Record, frozen=True):
    """Shell commands that make an environment. They run in the sandbox, in the project's folder.

    They see only `inputs`, and what they leave in the tree and in home is kept under the hash of those. So code that
    one change brings can never reach the runs of another.
    """

    inputs: tuple[str, ...]
    """Paths from the tree's root."""
    download: str = ""
    """Has the network, and runs no code of the project or of its packages."""
    download_running_code: str = ""
    """Has the network, for when there is no `download`, or it or `build` fails. It gets the base's other files too,
    and runs on inputs or `files` that the change alters only once a person has agreed."""
    needs_checkout: bool = False
    """That code may ask git for a version, or lie in a submodule."""
    top_up: str = ""
    """Has the network, and runs no code that the inputs choose. It starts from the home that the base's recipe left,
    and adds what these inputs need, so that a new version of a dependency asks nobody."""
    build: str = ""
    """Runs next, offline."""
    registries: tuple[str, ...] = ()
    """Each registry and URL that the inputs name. One that the base does not name waits for a person."""
    files: dict[str, str] = field(default_factory=dict)
    """Further files to write first, by place."""
    borrows: tuple[str, ...] = ()
    """Those of the toolchain's stores that the commands read from the user. The rest start empty."""
    leftovers: tuple[str, ...] = ()
    """Places that are not worth keeping, such as the installer's cache."""
    undated: tuple[str, ...] = ()
    """In a recipe for an earlier day, the packages that get today's versions because the change edits them."""


class Precompiled(Record, frozen=True):
    """Dependencies that are compiled once. Each run starts with its own copy of the result."""

    manifests: tuple[str, ...]
    """The names of the files that decide it."""
    script: str
    """Runs offline in the project's folder, with the tree's root in `$top`. Before it compiles, it must call
    `keep_manifests`, which deletes the tree's other files, but for those that the given tests of `find` spare."""
    place: str
    """Where the result lies."""
    compilers: tuple[Path, ...] = ()
    """Files that change when the compiler does."""
    downloads: bool = False
    """It fetches a tool of demur's own instead. It has the network, so it must use nothing of the tree."""
