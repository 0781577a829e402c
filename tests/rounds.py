"""Made-up lines of metrics.jsonl."""

from datetime import UTC, datetime, timedelta

import msgspec

from demur.repo.store.metrics import METRICS_FILE, Line
from demur.workflows.retro.log import read_log

DAY_ZERO = datetime(2026, 3, 2, tzinfo=UTC)


def line(case, day=0, round=1, status="passed", tier="S", **fields):
    at, name = DAY_ZERO + timedelta(day), str(case)
    return Line(at=at, case=name, case_id=name, tier=tier, round=round, patch=str(round), status=status, **fields)


def logged(state, lines):
    state.mkdir(exist_ok=True)
    (state / METRICS_FILE).write_bytes(msgspec.json.Encoder().encode_lines(lines))
    return read_log(state)
