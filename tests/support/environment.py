"""What keeps tests and benchmarks on this machine, and where they find optional outside data."""

import os
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent

LOOPBACK_ONLY = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    # Nothing listens here. The s3 fixture points it at the test server.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "GX_ANALYTICS_ENABLED": "false",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
}


def shared(relative):
    """A path in the folder of outside histories, reports and answer keys. Skips the test where it is absent."""
    path = Path(os.environ.get("FLAKYPIPE_SHARED_DIR", PROJECT.parent / "shared"), relative)
    if not path.exists():
        pytest.skip(f"needs {relative} in FLAKYPIPE_SHARED_DIR, outside data that is not part of the project")
    return path
