- id: demur-check
  name: demur check
  description: Stop a commit that weakens a test, adds a secret or holds a dangerous operation.
  entry: demur hook pre-commit
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
