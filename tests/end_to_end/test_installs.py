"""Install as a user would, into a new environment outside the checkout, and run the demo there."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.environment import PROJECT

pytestmark = pytest.mark.slow

# What Spark's launch scripts call, besides Java.
SHELL_TOOLS = ("bash", "sh", "env", "dirname", "uname", "ls", "ps", "grep", "head", "awk", "rm", "chmod")
SHOP = {
    ".gitignore": "reports/\n__pycache__/\n",
    "src/cart.py": "",
    "tests/test_cart.py": "def test_total():\n    assert 1 + 1 == 2\n",
}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Building in the checkout would leave files in it."""
    clone = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", PROJECT, clone], check=True)
    return clone


@pytest.fixture(scope="module")
def wheel(clone):
    subprocess.run([sys.executable, "-m", "build", "--wheel", clone], check=True, capture_output=True)
    return next((clone / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder / "bin"


def install(environment, requirement):
    pip = [environment / "python", "-m", "pip", "--quiet"]
    subprocess.run([*pip, "uninstall", "--yes", "flakypipe"], check=True)
    subprocess.run(
        [*pip, "install", "--no-compile", "--constraint", PROJECT / "constraints.txt", requirement], check=True
    )


def assert_the_demo_runs(environment, folder, path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("JAVA_", "SPARK_H", "PY"))}
    result = subprocess.run(
        [environment / "flakypipe", "demo"], cwd=folder, env=variables | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "Broken now" in result.stdout + result.stderr
    assert "WARN" not in result.stderr


def test_the_wheel_holds_the_dags_and_jobs(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"flakypipe/dags/flakypipe_dags.py", "flakypipe/jobs/ingest.py", "flakypipe/py.typed"} <= names


def test_the_wheel_runs_the_demo_without_airflow(environment, wheel, tmp_path):
    java = shutil.which("java")
    install(environment, str(wheel) if java else f"{wheel}[java]")
    assert not (environment / "airflow").exists()
    assert_the_demo_runs(environment, tmp_path, os.pathsep.join([os.defpath, os.path.dirname(java or "")]))  # noqa: PTH120


@pytest.mark.parametrize("page", ["README.md", "docs/start.md"])
def test_the_commands_of_a_first_page_run_from_the_wheel(environment, wheel, tmp_path, page):
    """The blocks of `make` are left out: this suite is one of them, and the tests beside this run the demo."""
    if not (environment / "flakypipe").exists():
        install(environment, str(wheel))
    for name, text in SHOP.items():
        (project := tmp_path / "shop").joinpath(name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pytest").symlink_to(Path(sys.executable).with_name("pytest"))
    blocks = re.findall(r"```sh\n(?!make)(.*?)```", (PROJECT / page).read_text(encoding="utf-8"), re.DOTALL)
    start = "git init -qb main; git add .; git -c user.name=A -c user.email=a@example.org commit -qm Start\n"
    variables = {"PATH": os.pathsep.join([str(environment), str(tmp_path / "bin"), os.defpath]), "HOME": str(tmp_path)}
    script = ["bash", "-euxc", start + "".join(blocks)]
    result = subprocess.run(script, cwd=project, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "tests.test_cart::test_total" in (tmp_path / "ci-data/site/index.html").read_text(encoding="utf-8")


def test_a_git_install_runs_the_demo_on_a_machine_with_no_java(environment, clone, tmp_path):
    install(environment, f"flakypipe[java] @ git+file://localhost{clone}")
    tools = tmp_path / "tools"
    tools.mkdir()
    for tool in filter(shutil.which, SHELL_TOOLS):
        (tools / tool).symlink_to(shutil.which(tool))
    assert_the_demo_runs(environment, tmp_path, str(tools))
