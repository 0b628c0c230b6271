# Copy into .gitlab-ci.yml, and set these CI/CD variables:
#   FLAKYPIPE_PACKAGE             where pip finds flakypipe: git+https://HOST/PATH/flakypipe.git@TAG, or a wheel's URL
#   FLAKYPIPE_SOURCE              s3://BUCKET/PREFIX
#   FLAKYPIPE_ANONYMIZATION_KEY   masked and protected, with the value that the nightly run has
#   AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_DEFAULT_REGION   with the rights in docs/uploading.md
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

test:
  image: python:$PYTHON
  parallel:
    matrix:
      - PYTHON: ["3.11", "3.13"]
  timeout: 60m
  variables:
    # The job's own timeout skips after_script, so the script must be stopped first.
    RUNNER_SCRIPT_TIMEOUT: 50m
    RUNNER_AFTER_SCRIPT_TIMEOUT: 5m
    GIT_DEPTH: "100" # Enough to reach a merge request's base.
  script:
    - pip install . pytest
    - pytest --junitxml=reports/junit.xml
  # This runs after a failure or a cancellation too, and cannot fail the job.
  after_script:
    - pip install uv
    - uvx --from "$FLAKYPIPE_PACKAGE" flakypipe upload reports --variant "python-$PYTHON" --missing-as INTERNAL_ERROR

commits:
  image: python:3.13
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
  allow_failure: true
  script:
    - pip install uv
    - uvx --from "$FLAKYPIPE_PACKAGE" flakypipe upload-git . --ref HEAD
