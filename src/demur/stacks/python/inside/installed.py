"""Print each installed package, with the packages that it needs and the modules that it holds."""

import json
import re
from importlib.metadata import distributions


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def listing() -> "dict[str, dict[str, list[str]]]":
    found: dict[str, dict[str, list[str]]] = {}

    def entry(name: str) -> "dict[str, list[str]]":
        return found.setdefault(name, {"needs": [], "modules": []})

    for package in distributions():
        name = canonical(package.metadata["Name"] or "")
        files = (package.read_text("RECORD") or "") + "\n" + (package.read_text("top_level.txt") or "")
        entry(name)["modules"] += set(re.findall(r"(?m)^(\w+)(?:/|\.py,|[.\w-]*\.so,|$)", files))
        for line in package.requires or ():
            needed, extras = re.findall(r"^\s*([\w.-]*)\s*(?:\[(.*?)\])?", line)[0]
            names = [canonical(needed) + (f"[{canonical(each)}]" if each else "") for each in {"", *extras.split(",")}]
            for extra in re.findall(r"""extra *== *["'](.*?)["']""", line) or [""]:
                entry(f"{name}[{canonical(extra)}]" if extra else name)["needs"] += names
    return found


if __name__ == "__main__":
    print(json.dumps(listing()))
