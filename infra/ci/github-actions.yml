# Copy to .github/workflows/tests.yml, put your copy of flakypipe in place of OWNER and TAG, and set these variables:
#   FLAKYPIPE_SOURCE      s3://BUCKET/source
#   FLAKYPIPE_WAREHOUSE   s3://BUCKET/warehouse
#   FLAKYPIPE_ROLE        an AWS role with the uploader and reader policies
#   AWS_REGION
# and the secret FLAKYPIPE_ANONYMIZATION_KEY, with the value that the nightly run has. The gate works with none of them.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions:
  contents: read
  id-token: write
  pull-requests: write

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # The gate needs the base and main's history. Without this, the Action fetches 200 commits.
      - uses: astral-sh/setup-uv@v7
      # A pull request from a fork gets no credentials. Reruns alone then decide, and nothing is uploaded.
      - uses: aws-actions/configure-aws-credentials@v6
        continue-on-error: true
        with:
          role-to-assume: ${{ vars.FLAKYPIPE_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - uses: OWNER/flakypipe/infra/ci@TAG
        with:
          run: uv run pytest --junitxml=reports/junit.xml
          reports: reports
          source: ${{ vars.FLAKYPIPE_SOURCE }}
          warehouse: ${{ vars.FLAKYPIPE_WAREHOUSE }}
          variant: ${{ matrix.os }} # Name every axis of the matrix, except shards.

  commits:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    continue-on-error: true
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          filter: blob:none # Every commit and file name, without old contents.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.FLAKYPIPE_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Upload the new commits
        env:
          FLAKYPIPE_SOURCE: ${{ vars.FLAKYPIPE_SOURCE }}
          FLAKYPIPE_ANONYMIZATION_KEY: ${{ secrets.FLAKYPIPE_ANONYMIZATION_KEY }}
        run: |
          pip install "git+https://github.com/OWNER/flakypipe.git@TAG#subdirectory=infra/client"
          flakypipe upload-git . --ref HEAD
