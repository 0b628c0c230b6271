# Copy to .github/workflows/tests.yml, and set these repository variables:
#   FLAKYPIPE_PACKAGE   where pip finds flakypipe: git+https://HOST/PATH/flakypipe.git@TAG, or a wheel's URL
#   FLAKYPIPE_SOURCE    s3://BUCKET/PREFIX
#   FLAKYPIPE_ROLE      an AWS role with the rights in docs/uploading.md
#   AWS_REGION
# and the secret FLAKYPIPE_ANONYMIZATION_KEY, with the value that the nightly run has.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions:
  contents: read
  id-token: write

env:
  FLAKYPIPE_PACKAGE: ${{ vars.FLAKYPIPE_PACKAGE }}
  FLAKYPIPE_SOURCE: ${{ vars.FLAKYPIPE_SOURCE }}

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # Enough to see what a pull request changes.
      - uses: astral-sh/setup-uv@v6

      - name: Run the tests
        timeout-minutes: 50 # Below the job's own limit, to leave time for the upload.
        run: uv run pytest --junitxml=reports/junit.xml

      # always(), because GitHub counts a job that ran out of time as cancelled.
      # A pull request from a fork gets no credentials. The upload then warns, and the job's result stands.
      - uses: aws-actions/configure-aws-credentials@v4
        if: always()
        continue-on-error: true
        with:
          role-to-assume: ${{ vars.FLAKYPIPE_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Upload the reports
        if: always()
        continue-on-error: true
        env:
          FLAKYPIPE_VARIANT: ${{ matrix.os }} # Name every axis of the matrix, except shards.
        run: uvx --from "$FLAKYPIPE_PACKAGE" flakypipe upload reports --missing-as INTERNAL_ERROR

  commits:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    continue-on-error: true
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          filter: blob:none # Every commit and file name, without old contents.
      - uses: astral-sh/setup-uv@v6
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.FLAKYPIPE_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Upload the new commits
        env:
          FLAKYPIPE_ANONYMIZATION_KEY: ${{ secrets.FLAKYPIPE_ANONYMIZATION_KEY }}
        run: uvx --from "$FLAKYPIPE_PACKAGE" flakypipe upload-git . --ref HEAD
