"""Take a request to an accepted branch.

table.toml lists the phases of each pattern, `router` walks through them, and `state` saves every step. The phases
themselves are in `documents`, `coding`, `reviewing`, `tasks`, `regression` and `finishing`. Commands enter through
`running`.
"""
