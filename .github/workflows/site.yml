# Publishes the website. In the repository's settings, let Pages serve the branch gh-pages.
# It must be a branch, since Colab, Kaggle and ModelScope read the site's notebooks from one.
name: Website

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: write

concurrency: website

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements/*.txt
      - run: python run.py site --out "$RUNNER_TEMP/site"
      - name: Replace the branch gh-pages
        working-directory: ${{ runner.temp }}/site
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git init --quiet --initial-branch gh-pages
          git add --all
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com commit --quiet -m "The website, from $GITHUB_SHA"
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git" gh-pages
