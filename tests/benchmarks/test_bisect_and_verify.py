"""`bisect` and `verify` against real chance, with real git and real pytest."""

import json
import os
import random
import subprocess
import sys

from tests.support.environment import BIN
from tests.support.git import Repo
from tests.support.targets import at_least, at_most

TRIALS = int(os.environ.get("BENCHMARK_TRIALS", "20"))
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--junitxml=reports/unit.xml")
QUIET = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
TEST = "import random\ndef test_it():\n    assert random.SystemRandom().random() >= {}\n"


def ask(repo, name, *flags):
    command = [BIN / "flakypipe", name, "test_a.py::test_it", "--reports", "reports", "--format", "json", *flags]
    done = subprocess.run([*command, "--", *PYTEST], cwd=repo.path, env=QUIET, capture_output=True, check=False)
    return json.loads(done.stdout)


def plain_bisect(repo, good):
    repo.git("bisect", "start", "HEAD", good)
    subprocess.run(["git", "bisect", "run", *PYTEST], cwd=repo.path, env=QUIET, capture_output=True, check=False)
    return repo.git("rev-parse", "refs/bisect/bad").strip()


def test_bisect_finds_a_flake_of_a_fifth_among_32_commits(tmp_path):
    ours, plain, runs = 0, 0, 0
    for trial in range(TRIALS):
        repo, culprit = Repo(tmp_path / str(trial)), random.Random(trial).randint(1, 32)
        commits = [repo.commit({"test_a.py": TEST.format(0.2 * (at >= culprit)), "n": str(at)}) for at in range(33)]
        answer = ask(repo, "bisect", "--good", commits[0])
        ours, runs = ours + (answer["culprit"] == commits[culprit]), runs + answer["runs"]
        plain += plain_bisect(repo, commits[0]) == commits[culprit]
    print(f"\nright in {ours} of {TRIALS}, with {runs / TRIALS:.0f} runs each; git bisect run in {plain}")
    at_least("the share of culprits found", ours / TRIALS, 0.95)


def test_verify_passes_few_fixes_that_fix_nothing(tmp_path):
    repo, passed = Repo(tmp_path / "repo"), 0
    repo.commit({"test_a.py": TEST.format(0.2)})
    (repo.path / "test_a.py").write_text(TEST.format("0.2  # Fixed."))
    for _ in range(TRIALS):
        passed += ask(repo, "verify", "--base", "main")["is_fixed"]
    print(f"\n{passed} of {TRIALS} passed")
    at_most("the share that passed", passed / TRIALS, 0.01)
