"""Have models review a change, and check what they claim. `run.py` holds the steps in order:

1. `selection` chooses the reviewers and what each looks for, and `seats` gives each its share of the diff.
2. `prompts` writes what they are told.
3. `client` asks them through one of the `backends`, and `reports` validates their answers.
4. `discovery` turns the reports into findings.
5. `verification` merges the findings, runs their reproductions, and has another model verify them.
"""
