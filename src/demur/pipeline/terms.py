"""Moved."""

from demur.pipeline.contract import stored_contract as stored_contract
