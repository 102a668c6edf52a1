# A model card can execute code, so this job has no secrets and a read-only token.
# Never change its trigger to pull_request_target, which would grant secrets and write access.
name: Score new cards

on:
  pull_request:
    paths:
      - models/**
      - reports/results/**

permissions:
  contents: read

concurrency:
  group: score-${{ github.ref }}
  cancel-in-progress: true

jobs:
  score:
    # A separate variable from LEADERBOARD_RUNNER: untrusted code needs an ephemeral runner.
    runs-on: ${{ vars.LEADERBOARD_PULL_REQUEST_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: python -m pip install -e .
      - name: Restore the base branch's results, discarding any in the pull request
        run: git restore --source=HEAD^1 -- reports/results
      - run: restabench leaderboard update --strict --summary "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: site
          path: site
