name: demur
description: Review a pull request, hear the rulings in its comments, and publish the verdict as the status `demur`.

inputs:
  case-key:
    description: A secret of at least 32 characters. It seals the case that is kept from run to run.
    required: true
  token:
    description: Needs to write contents, pull requests and statuses. Only an app's status cannot be imitated.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install demur
      shell: bash
      run: |
        python3 -I -m venv "$RUNNER_TEMP/demur"
        "$RUNNER_TEMP/demur/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Review
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        DEMUR_CASE_KEY: ${{ inputs.case-key }}
      run: |
        "$RUNNER_TEMP/demur/bin/demur" ci
