"""Run the change's code confined, and remember the results.

`runner` is the way in. For each job it fills a `sandbox` with a checkout and `packages`, has a kind of `isolation`
confine the `command`, and keeps the result in the `run_cache`. `fleet` does the same on other machines.
"""
