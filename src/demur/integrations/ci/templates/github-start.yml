# Starts demur.yml, which runs as the default branch has it. A change can edit this file, so it holds no secret and no
# permission, and passes on only the pull request's number.
name: demur-start
run-name: ${{ github.event.number || github.ref_name }}

on:
  pull_request:
    types: [opened, reopened, synchronize, edited]
  merge_group:

permissions: {}

jobs:
  start:
    name: start
    runs-on: ubuntu-24.04
    steps:
      - run: echo "The workflow demur takes over from here."
