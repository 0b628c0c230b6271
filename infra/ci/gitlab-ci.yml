# Copy into .gitlab-ci.yml, and set these CI/CD variables:
#   FLAKYPIPE_URL                 your copy of flakypipe: https://HOST/PATH/flakypipe.git@TAG
#   FLAKYPIPE_SOURCE              s3://BUCKET/source
#   FLAKYPIPE_WAREHOUSE           s3://BUCKET/warehouse
#   FLAKYPIPE_ANONYMIZATION_KEY   masked and protected, with the value that the nightly run has
#   AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_DEFAULT_REGION   with the uploader and reader policies
# The gate needs only the first.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  before_script:
    - pip install "git+$FLAKYPIPE_URL#subdirectory=infra/client"

test:
  image: python:$PYTHON
  parallel:
    matrix:
      - PYTHON: ["3.11", "3.13"]
  timeout: 60m
  variables:
    GIT_DEPTH: "0" # The gate needs a merge request's base, and main's history before it.
    FLAKYPIPE_VARIANT: python-$PYTHON
  script:
    - pip install . pytest
    # Stopped before the job's own limit, so that what ran is still uploaded.
    - timeout 55m flakypipe test --reports reports --missing-as INTERNAL_ERROR -- pytest --junitxml=reports/junit.xml
  artifacts:
    when: always
    reports:
      junit: reports/junit.xml

commits:
  image: python:3.13
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
  allow_failure: true
  script:
    - flakypipe upload-git . --ref HEAD
