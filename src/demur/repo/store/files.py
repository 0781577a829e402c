"""Moved."""

from demur.repo.files import write_atomically as write_atomically
from demur.repo.locks import is_locked as is_locked
from demur.repo.locks import locked as locked
