"""Moved."""

from demur.repo.files import close_to_others as close_to_others
from demur.repo.files import make_private_folder as make_private_folder
from demur.repo.files import private_opener as private_opener
