"""Moved."""

from demur.repo.files import MAX_READ_BYTES as MAX_READ_BYTES
from demur.repo.files import read_file as read_file
