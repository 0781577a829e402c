# Reviews each pull request, and hears `/demur ...` in its comments. Require the commit status `demur` for a merge.
name: demur

# These events run this file as the default branch has it, so no change can edit its own review.
# Add no step that checks the change out: demur reads it from git, and runs it only in its sandbox.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run: # after each pull_request and merge_group event
    workflows: [demur-start]
    types: [completed]
  issue_comment:
    types: [created]
  repository_dispatch: # for a job that pushes with its own token, which starts no run by itself
    types: [demur]

permissions: {}

jobs:
  review:
    name: review
    if: >-
      !github.event.comment || (github.event.issue.pull_request && github.event.comment.user.type != 'Bot'
      && contains(github.event.comment.body, '/demur'))
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: demur # holds the secrets; allow it only on the default branch
    concurrency:
      group: demur-${{ github.event.workflow_run.display_title || github.event.issue.number || github.event.client_payload.number }}
      cancel-in-progress: false
    permissions: # with an app, `contents: read` is enough
      contents: write # the case, in refs/demur/
      pull-requests: write # comments
      statuses: write # the verdict
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install the sandbox
        run: |
          sudo apt-get update --quiet && sudo apt-get install --quiet --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Sign in as your app, whose status no other workflow can imitate
        id: app
        if: vars.DEMUR_APP_CLIENT_ID
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.DEMUR_APP_CLIENT_ID }}
          private-key: ${{ secrets.DEMUR_APP_KEY }}
          permission-contents: write
          permission-pull-requests: write
          permission-statuses: write
      - name: Install demur
        env:
          DEMUR_SOURCE: ${{ secrets.DEMUR_SOURCE || vars.DEMUR_SOURCE }} # a secret, if the URL needs a login
        run: |
          python3 -I -m venv "$RUNNER_TEMP/demur"
          "$RUNNER_TEMP/demur/bin/pip" install --quiet "git+${DEMUR_SOURCE:?set it to the git URL of demur}"
      - name: Review
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
          DEMUR_CASE_KEY: ${{ secrets.DEMUR_CASE_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
        run: |
          "$RUNNER_TEMP/demur/bin/demur" ci
