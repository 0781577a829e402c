"""Run one scan over a change, in this process."""

from harness import Project

from demur.repo.git import Repository
from demur.repo.pin import pin_change


def scanned(module, folder, base, head, *rules):
    project = Project(folder, base)
    project.commit(head)
    with Repository(project.root) as repository:
        return list(module.scan(pin_change(repository, "main"), *rules))
