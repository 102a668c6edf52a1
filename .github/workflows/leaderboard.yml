# Models run only in `score`, which is read-only. Jobs with write access run no project code.
name: Publish the leaderboard

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

concurrency:
  group: leaderboard

jobs:
  score:
    if: github.ref == 'refs/heads/main'
    runs-on: ${{ vars.LEADERBOARD_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 340
    permissions:
      contents: read
    outputs:
      built: ${{ steps.site.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: python -m pip install -e .
      - run: restabench leaderboard update --summary "$GITHUB_STEP_SUMMARY"
      # A failing card fails the workflow, but the other models are still published.
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && hashFiles('site/index.html') != '' }}
        with:
          path: site
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.site.outcome == 'success' }}
        with:
          name: results
          path: reports/results/**/*.resta.json.gz

  publish:
    needs: score
    if: ${{ !cancelled() && needs.score.outputs.built == 'true' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: pages

  commit:
    name: Commit new results, so that they are not recomputed
    needs: score
    if: ${{ !cancelled() && needs.score.outputs.built == 'true' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: results
          path: reports/results
      - run: |
          git add -- ':(glob)reports/results/**/*.resta.json.gz'
          git diff --cached --quiet && exit 0
          git config user.name 'github-actions[bot]'
          git config user.email 'github-actions[bot]@users.noreply.github.com'
          git commit --message 'Update the results of the leaderboard'
          git pull --rebase --autostash origin main
          git push origin HEAD:main
