import pytest

from tests.support.git import Repo, leave_ci


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch, tmp_path):
    leave_ci(monkeypatch)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def repo(tmp_path, monkeypatch, outside_ci):
    repo = Repo(tmp_path / "repo")
    monkeypatch.chdir(repo.path)
    return repo


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"
