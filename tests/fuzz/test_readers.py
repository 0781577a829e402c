"""Whatever a reader is given, it reads it or refuses it in its declared way. run.py tries for longer."""

from random import Random

import pytest
from fuzz.inputs import damaged, mutated
from fuzz.targets import SEEDS, TARGETS, attempt

from demur.scans.repeats import without_repeats


@pytest.mark.parametrize("name", TARGETS)
def test_a_seed_is_read_and_its_mutants_raise_only_the_declared_error(name):
    assert TARGETS[name].read(SEEDS[name])
    random = Random(name)
    for _ in range(40):
        attempt(name, mutated(SEEDS[name], random))


@pytest.mark.parametrize("name", [name for name, target in TARGETS.items() if target.passes])
def test_bad_news_that_is_cut_off_or_garbled_never_reads_as_good(name):
    readings = ((text, attempt(name, text)) for text in damaged(SEEDS[name]))
    assert [text for text, reading in readings if reading is not None and TARGETS[name].passes(reading)] == []


@pytest.mark.parametrize("seed", range(20))
def test_only_the_middle_of_a_long_repeat_is_blanked(seed):
    random = Random(seed)
    before, piece, after = ("".join(random.choices("ab\n'(", k=random.randrange(1, most))) for most in (5000, 200, 900))
    assert without_repeats(before + after) == before + after
    shortened = without_repeats(text := before + piece * (20_000 // len(piece)) + after)
    assert shortened.startswith(before[:-200]) and shortened.endswith(piece * 3 + after)
    assert [len(line) for line in shortened.split("\n")] == [len(line) for line in text.split("\n")]
    assert shortened.count("'") % 2 == text.count("'") % 2
    assert shortened.count(" ") + shortened.count("\n") > 15_000
