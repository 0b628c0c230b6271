name: flakypipe test
description: Run the tests, rerun what failed, and fail only if the change is at fault.

inputs:
  run:
    description: The test command. It is split into words as a shell would, but no shell runs it.
    required: true
  reports:
    description: Where the command writes its reports, one file, folder or wildcard a line.
    required: true
  source:
    description: The s3:// prefix to upload to. Without one, or without credentials, nothing is uploaded.
    default: ""
  warehouse:
    description: The s3:// prefix of the tables. Without them, reruns alone decide.
    default: ""
  variant:
    description: The platform or configuration. Name every axis of a matrix, except shards.
    default: ""
  flags:
    description: Further flags of `flakypipe test`, such as `--shard 2`.
    default: ""
  working-directory:
    description: Where to run the command.
    default: "."
  token:
    description: For the pull request's comment, which needs `pull-requests` set to write. Empty for no comment.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false # The tests keep the Python that the job chose.
    - id: client
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # This Python finds libpython only in the hosted runners' tool cache, unless it is told where to look.
        libraries="$(dirname "$PYTHON")/../lib"
        export LD_LIBRARY_PATH="$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        client="$RUNNER_TEMP/flakypipe-client"
        "$PYTHON" -I -m venv "$client"
        python="$client/bin/python"
        [ -e "$python" ] || python="$client/Scripts/python.exe"
        "$python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH/../client"
        echo "python=$python" >> "$GITHUB_OUTPUT"
        echo "libraries=$libraries" >> "$GITHUB_OUTPUT"
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CLIENT_PYTHON: ${{ steps.client.outputs.python }}
        CLIENT_LIBRARIES: ${{ steps.client.outputs.libraries }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_WAREHOUSE: ${{ inputs.warehouse }}
        INPUT_VARIANT: ${{ inputs.variant }}
        INPUT_FLAGS: ${{ inputs.flags }}
        FLAKYPIPE_GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        export JOB_LIBRARIES="$LD_LIBRARY_PATH"
        export LD_LIBRARY_PATH="$CLIENT_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        # With exec, a cancellation reaches the tests.
        exec "$CLIENT_PYTHON" -I "$GITHUB_ACTION_PATH/action.py"
