"""Moved."""

from demur.repo.files import REFUSALS as REFUSALS
from demur.repo.files import edit_in_place as edit_in_place
from demur.repo.files import require_writable as require_writable
from demur.repo.files import writing as writing
