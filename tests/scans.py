"""Run one static gate over a change, in this process."""

import dataclasses

from benches import bench_of
from harness import Project


def scanned(gate, folder, base, head, **fields):
    project = Project(folder, base)
    project.commit(head)
    with bench_of(project) as bench:
        return list(gate.scan(dataclasses.replace(bench, **fields)))
