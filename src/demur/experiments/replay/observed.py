"""The oracle that its path does not give away: a changed file that the head's run read, and that only tests use.

Access times show that a run read a file. Who read it is told by which files name it.
"""

import posixpath
import re
from collections.abc import Sequence

from demur.core.pin import SUBMODULE, ChangedFile
from demur.core.rules.paths import extension_of, is_ci, words_of
from demur.core.runs import SuiteRun
from demur.repo.pin import Change
from demur.stacks import all_stacks, any_of, declares_dependencies, is_code, is_oracle, kind_of
from demur.stacks.common.product import is_sample

_SUPPORT = re.compile(
    r"test(ing|utils?|lib)?|helpers?|support|harness|fixtures?|mocks?|fakes?|factories|assertions|expected|golden"
)
_USES_A_RUNNER = any_of((stack.files.test_imports for stack in all_stacks()), re.MULTILINE)
_EXAMPLES = r"(?i)cases|examples|samples|vectors|answers|snapshots|baseline"
_MORE_THAN_DATA = r"\b(def|class|func|function|fn|import|from|require|use|mod|lambda)\b|=>"
_DOCUMENTS = ("md", "mdx", "markdown", "rst", "adoc")


def only_tests_use(change: Change, file: ChangedFile, runs: Sequence[SuiteRun]) -> bool:
    path = file.old_path or file.path
    if file.kind == "lock" or SUBMODULE in (file.mode, file.old_mode):
        return False
    if declares_dependencies(path) or all(file.path in each.run.unread for each in runs):
        return False
    if is_code(path):
        return bool(file.old_blob) and _is_support_code(change, file, path)
    if any(test.path == path for each in runs for test in each.tests or ()):  # a document with examples
        return bool(file.old_blob)
    words = words_of(path)
    if file.kind == "config" and {"test", "testing"} & set(words_of(posixpath.basename(path))):
        return True
    is_document = extension_of(path) in _DOCUMENTS or (file.kind == "prose" and not extension_of(path))
    if is_document and not any(map(_SUPPORT.fullmatch, words)):
        return ">>> " in change.text(file.old_blob) and not any(map(_is_product, _naming(change, path)))
    users = _naming(change, path)
    return any(map(_is_test_side, users)) and not any(map(_is_product, users))


def path_words(file: ChangedFile) -> list[str]:
    """The names by which other code may import the file."""
    paths = (path.rpartition(".")[0] or path for path in (file.path, file.old_path) if path)
    words = [word for path in paths for word in re.findall(r"\w+", path) if word not in ("__init__", "index")]
    return words or ["index"]


def _is_support_code(change: Change, file: ChangedFile, path: str) -> bool:
    """A library's own modules are imported only by tests too, so it takes a further sign."""
    text, stem = change.text(file.old_blob), posixpath.basename(path).rpartition(".")[0]
    loads = rf"""(?m)\b(import|from|require|\w*[sS]etup\w*)\b.*["']\..*\b{re.escape(stem)}(\.\w+)?["']"""
    entries = change.repository.entries(change.base.hash)
    settings = (other for other in entries if is_code(other) and kind_of(other) == "code" and is_oracle(other))
    if not (
        any(map(_SUPPORT.fullmatch, words_of(path)))
        or _USES_A_RUNNER.search(text)
        or (re.search(_EXAMPLES, stem) and not re.search(_MORE_THAN_DATA, text))
        or any(re.search(loads, change.text(entries[other].blob)) for other in settings)
    ):
        return False
    name = stem if "." in stem else path_words(file)[-1]
    users = set(change.repository.mentioning(change.pin.base, name)) - {path}
    return bool(users) and all(is_oracle(user) or kind_of(user) == "prose" for user in users)


def _naming(change: Change, path: str) -> set[str]:
    """The files that spell its name, or that open the files of its folder without spelling theirs."""
    repository, folder = change.repository, posixpath.basename(posixpath.dirname(path))
    users = set(repository.mentioning(change.pin.tree, posixpath.basename(path)))
    literal = r"""/?["'`]\)?\s*[/,]\s*["'`][\w-]+\.\w+["'`]"""
    name = rf"{re.escape(folder)}(?!{literal})"
    opens = (
        rf"""["'`/ ]{name}/["'`*{{$%]|(/ *|(?i:join|path|dir|resolve|glob|walk|files|embed).*)["'`/ ]{name}["'`\n]"""
    )
    near = repository.mentioning(change.pin.tree, folder) if folder else []
    return users | {
        each for each in near if is_code(each) and re.search(opens, repository.text(change.head, each) or "")
    }


def _is_test_side(path: str) -> bool:
    return is_oracle(path) and not is_ci(path) and not declares_dependencies(path)


def _is_product(path: str) -> bool:
    is_script = bool(re.search(r"(^|/)(scripts?|tools)/|(^|/)setup\.py$", path))  # such as one that writes golden files
    return is_code(path) and not (is_oracle(path) or is_sample(path) or is_script)
