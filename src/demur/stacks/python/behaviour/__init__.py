"""The behaviour diff's driver. It runs in the sandbox on the project's own Python, 3.9 or later, and needs no package.

An input is a *program*: one line of Python such as `obj = Cart([3]); obj.dearest()`. Programs are what is read from
the tests or recorded, varied, run, shrunk and reported, so a person pastes the very text that was run. `main.py` has
the steps in order.
"""
