"""Tell a project's own product from the examples, vendored code and test support that lie beside it."""

import re

from demur.stacks import is_oracle, kind_of
from demur.stacks.common.syntax import syntax_of

_SAMPLES = r"""(?ix) (^|/)
    (examples?|docs?|bench(es|marks?)?|fixtures?|__fixtures__|testdata|vendor|third_party|node_modules)/"""
_SUPPORT = r"""(?ix) (^|/)(fixtures?|mocks?|fakes?|testing|test_?(utils?|helpers?|support|kit))(/|\.\w+$)
    | (^|/)(examples?|bench(es|marks?)?)\.\w+$ | \.(min|config|conf|d)\.\w+$"""


def is_sample(path: str) -> bool:
    """Whether it is in a folder of examples, documentation, benchmarks, fixtures or other people's code."""
    return bool(re.search(_SAMPLES, path) and re.search(_SAMPLES, re.sub(syntax_of(path).packages, "/", path)))


def is_product(path: str) -> bool:
    """Whether it is source code that the project's users run."""
    return kind_of(path) == "code" and not (is_oracle(path) or re.search(_SUPPORT, path) or is_sample(path))
