"""Have models review a change, and check what they claim. `run.py` holds the steps in order:

1. `selection` chooses what each seat looks for. `seats` fills them from the `roster`, leaving out the `authors`.
2. `prompts` writes what they are told.
3. `client` asks them through one of the `backends`, and `reports` validates their answers.
4. `discovery` turns the reports into findings, and `citations` checks what they quote.
5. `verification` merges the findings, runs their reproductions, and has another model verify them.
"""
