"""Run the change's code confined, and remember the results.

`runner` is the way in. For each job, `workspaces` fills a `sandbox` with a checkout and `packages`, a kind of
`isolation` confines the `command`, and the `run_cache` keeps the result. `fleet` does the same on other machines.
"""
