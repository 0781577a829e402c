"""Maven's modules: which a build takes in, and what they need of each other."""

import re
from collections.abc import Iterator

from demur.core.rules.paths import is_within
from demur.stacks.common.project import Project

_MODULE = r"<(?:module|subproject)>\s*([^<\s]+)"
_POMS = r"(^|/)pom\.xml$"
_ARTIFACT = r"<artifactId>\s*([^<\s]+)"
_NOT_OWN = r"(?s)<(parent|dependencyManagement)>.*?</\1>"
_TAKES_A_JAR = (
    r"(?s)<artifactItem>.*?</artifactItem>|<dependency>(?:(?!</dependency>).)*<classifier>(?!tests).*?</dependency>"
)


def uncommented(text: str) -> str:
    return re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", text)


def poms_of(project: Project) -> str:
    return uncommented(project.text(*project.having(_POMS)))


def profiles_in(poms: str) -> Iterator[tuple[str, str]]:
    """The name and text of each."""
    for text in re.findall(r"(?s)<profile>(.*?)(?:</profile>|\Z)", poms):
        yield from ((name, text) for name in re.findall(r"<id>\s*([\w.-]+)", text)[:1])


def includes(outer: Project, inner: Project) -> bool:
    """Whether the inner project is a module of the outer one, or lies among its sources as a test's data."""
    listed = (
        above.path(name).removesuffix("/pom.xml")
        for above in inner.above()[1:]
        if is_within(above.folder, outer.folder)
        for name in re.findall(_MODULE, uncommented(above.text("pom.xml")))
    )
    return "src" in inner.folder.removeprefix(f"{outer.folder}/").split("/") or inner.folder in listed


def behind_profiles(project: Project) -> Iterator[tuple[str, list[str]]]:
    """Each profile that has to be asked for, with the test files of the modules that only such profiles list."""
    for path in project.having(_POMS):
        pom = usual = uncommented(project.text(path))
        asked = [(name, text) for name, text in profiles_in(pom) if "<activation>" not in text]
        for _, text in asked:
            usual = usual.replace(text, "")
        for name, text in asked:
            modules = set(re.findall(_MODULE, text)) - set(re.findall(_MODULE, usual))
            folders = tuple(f"{path.removesuffix('pom.xml')}{module.strip('./')}/" for module in modules)
            if files := [file for file in project.having(r"/src/test/.*Tests?\.\w+$") if file.startswith(folders)]:
                yield name, files


def needs_packaging(project: Project) -> bool:
    """Whether a module uses what another has only as a jar. Up to `test`, Maven gives it the other's classes."""
    poms = [re.sub(_NOT_OWN, "", uncommented(project.text(path))) for path in project.having(_POMS)]
    names = {name for pom in poms for name in re.findall(_ARTIFACT, pom)[:1]}
    taken = re.findall(_ARTIFACT, "".join(re.findall(_TAKES_A_JAR, "".join(poms))))
    relocated = re.findall(r"<shadedPattern>\s*(\w+(?:\.\w+)*)", "".join(poms))
    unwritten = [name for name in relocated if not project.having(f"/{name.replace('.', '/')}/")]
    sources = project.text(*project.having(r"\.(java|kt|scala|groovy)$")) if unwritten else ""
    return len(poms) > 1 and (not names.isdisjoint(taken) or any(f"import {name}." in sources for name in unwritten))
