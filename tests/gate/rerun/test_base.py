"""Where history cannot say whether a failure is the change's, the merge base is run."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
PAYS = "import shop\ndef test_pays():\n    paid = shop.pay()\n    assert paid == 100\n"


def shop(price, more=""):
    return f"import os\n{more}\ndef pay():\n    return {price}\n"


@pytest.fixture(autouse=True)
def few_reruns(project, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_RERUN_MAX_ATTEMPTS", "2")
    project.write(test_a=PAYS)


@pytest.mark.parametrize(
    ("on_main", "change", "label"),
    [
        (99, {"shop.py": shop(99, "# Tidied.")}, "already_broken+"),
        (99, {"shop.py": shop(0)}, "new"),
        (100, {"shop.py": shop(0)}, "new"),
        (99, {"requirements.txt": "tax==2"}, "unknown"),
        (99, {"test_a.py": PAYS}, "new"),
        ("open('built/price').read()", {"build.py": ""}, "unknown"),
    ],
)
def test_only_the_same_failure_at_the_base_is_an_excuse(project, on_main, change, label):
    project.commit({"shop.py": shop(on_main)})
    project.propose(change)
    project.passes()
    assert project.labels == {"test_pays": label}
    assert subprocess.check_output(["git", "status", "--short"], text=True) == "?? reports/\n"


@pytest.mark.parametrize(("on_main", "label"), [(100, "new"), (0, "already_broken+")])
def test_an_editable_install_does_not_run_the_change_at_the_base(project, monkeypatch, on_main, label):
    monkeypatch.setenv("PYTHONPATH", str(Path("src").resolve()))
    project.commit({"src/shop.py": shop(on_main)})
    project.propose({"src/shop.py": shop(0, "# Tidied.")})
    project.passes()
    assert project.labels == {"test_pays": label}


def test_an_installed_copy_of_the_change_is_not_the_base(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path("../site").resolve()))
    project.commit({"src/shop.py": shop(100)})
    project.propose({"src/shop.py": shop(0)})
    project.files({"../site/shop.py": shop(0)})
    assert not project.passes()
    assert project.labels == {"test_pays": "unknown"}
    assert "which is the change's" in project.evidence


RACE = """def luck():
    with open(os.environ["CALLS"], "a") as file:
        file.write("x ")
        return file.tell() // 2
"""


@pytest.mark.parametrize(("on_main", "label"), [(100, "new"), ("100 * (luck() % 3 != 1)", "new_flake+")])
def test_a_flake_is_the_changes_if_the_base_is_steady(project, on_main, label):
    project.commit({"shop.py": shop(on_main, RACE)})
    project.propose({"shop.py": shop("100 * (luck() % 3 != 1) + 0", RACE)})
    project.passes()
    assert project.labels == {"test_pays": label}
