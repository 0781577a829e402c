"""Moved."""

from demur.repo.worktree import ignored_by as ignored_by
