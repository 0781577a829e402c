# Reviews each pull request, and hears `/demur ...` in its comments. Require the commit status `demur` for a merge.
name: demur

# These two run this file as the default branch has it, so no change can edit its own review.
# Add no step that checks the change out: demur reads it from git, and runs it only in its sandbox.
on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    types: [opened, reopened, synchronize, edited]
  issue_comment:
    types: [created]

permissions: {}

jobs:
  review:
    name: review
    if: github.event.pull_request || (github.event.issue.pull_request && contains(github.event.comment.body, '/demur'))
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: demur # holds the secrets; allow it only on the default branch
    concurrency:
      group: demur-${{ github.event.pull_request.number || github.event.issue.number }}
      cancel-in-progress: false
    permissions:
      contents: write # the case, in refs/demur/
      pull-requests: write # comments
      statuses: write # the verdict
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install the sandbox
        run: |
          sudo apt-get update --quiet && sudo apt-get install --quiet --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install demur
        env:
          DEMUR_SOURCE: ${{ vars.DEMUR_SOURCE }}
        run: |
          python3 -I -m venv "$RUNNER_TEMP/demur"
          "$RUNNER_TEMP/demur/bin/pip" install --quiet "git+${DEMUR_SOURCE:?set it to the git URL of demur}"
      - name: Review
        env:
          GITHUB_TOKEN: ${{ github.token }}
          DEMUR_CASE_KEY: ${{ secrets.DEMUR_CASE_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
        run: |
          "$RUNNER_TEMP/demur/bin/demur" ci
