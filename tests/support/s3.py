"""A real S3 server over HTTP, on loopback."""

import subprocess
import uuid

import pytest

from infra.processes import free_ports, wait_for_port
from tests.support.environment import BIN


@pytest.fixture(scope="session")
def s3_endpoint():
    """In a process of its own: deltalake holds the interpreter's lock while it waits for an answer."""
    [port] = free_ports(1)
    command = [BIN / "moto_server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port, server)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The s3:// address of a new, empty bucket."""
    from flakypipe.storage import open_store

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    open_store(f"s3://{name}").client.create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["folder", "s3"])
def anywhere(request, tmp_path):
    """An empty place, once on disk and once on S3."""
    return f"{request.getfixturevalue('bucket')}/a prefix" if request.param == "s3" else str(tmp_path / "a folder")


def copy_to(folder, uri):
    from flakypipe.storage import open_store

    source, target = open_store(str(folder)), open_store(uri)
    for entry in source.entries():
        target.write(entry.key, source.read(entry.key))
