import csv
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.ci.select.test_runners import OFFLINE
from tests.support.environment import PROJECT
from tests.support.git import Repo

LCOV = """TN:cart.adds
SF:{root}/src/cart.c
DA:1,0
DA:2,3
end_of_record
SF:src/never.c
DA:1,0
end_of_record
SF:/usr/include/stdio.h
DA:9,1
end_of_record
TN:taxes
SF:src\\tax.c
DA:4,1
end_of_record
"""
GO = {
    "go.mod": "module example.org/shop\n\ngo 1.21\n",
    "money/money.go": "package money\nconst Cent = 1\n",
    "cart/cart.go": 'package cart\nimport "example.org/shop/money"\nconst Fee = money.Cent\n',
    "cart/cart_test.go": 'package cart\nimport "testing"\nfunc TestFee(t *testing.T) {}\n',
    "cart/testdata/order.json": "{}",
    "mail/mail.go": "package mail\n",
    "mail/mail_test.go": 'package mail_test\nimport "testing"\nfunc TestSend(t *testing.T) {}\n',
}
JEST = {
    "package.json": "{}",
    "money.js": "module.exports = 1;\n",
    "cart.js": 'module.exports = require("./money");\n',
    "cart.test.js": 'test("fee", () => expect(require("./cart")).toBe(1));\n',
    "mail.js": "module.exports = 2;\n",
    "mail.test.js": 'test("send", () => expect(require("./mail")).toBe(2));\n',
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    made = Repo(tmp_path / "shop")
    monkeypatch.chdir(made.path)
    return made


def pairs(text):
    return {(row["test_id"], row["path"]) for row in csv.DictReader(io.StringIO(text))}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lcov_gives_the_files_of_the_repository_that_each_test_ran(repo, cli, encoding, newline):
    Path("all.info").write_text(LCOV.format(root=repo.path), encoding, newline=newline)
    assert pairs(cli("dependencies", "all.info").stdout) == {("cart.adds", "src/cart.c"), ("taxes", "src/tax.c")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither LCOV nor"),
        ("TN:\nSF:a.c\nDA:1,1\nend_of_record\n", "no TN: line"),
        (LCOV[:-20], "cut short"),
        ('{"ImportPath": "a"}', "lacks the tests"),
        ('{"ImportPath": "a', "damaged or cut short"),
    ],
)
def test_what_would_give_too_few_dependencies_is_refused(repo, cli, text, cause):
    Path("given").write_text(text)
    result = cli("dependencies", "given")
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("go"), reason="needs go on PATH")
def test_go_list(repo, cli):
    repo.commit(GO)
    listed = subprocess.check_output(["go", "list", "-deps", "-test", "-json", "./..."], env=os.environ | OFFLINE)
    Path("listed.json").write_bytes(listed)
    assert pairs(cli("dependencies", "listed.json").stdout) == {
        *(("example.org/shop/cart", path) for path in GO if path.startswith(("cart", "money"))),
        *(("example.org/shop/mail", path) for path in GO if path.startswith("mail")),
    }


@pytest.mark.slow
@pytest.mark.skipif(not Path(os.environ.get("NODE_PATH", "/"), "jest").is_dir(), reason="needs jest in NODE_PATH")
def test_the_jest_reporter(repo):
    repo.commit(JEST)
    jest, reporter = Path(os.environ["NODE_PATH"], "jest/bin/jest.js"), PROJECT / "infra/ci/jest-dependencies.cjs"
    subprocess.run(["node", jest, "--coverage", "--coverageReporters=none", f"--reporters={reporter}"], check=True)
    rows = map(json.loads, Path("dependencies.jsonl").read_text().splitlines())
    assert {(row["test_id"], row["path"]) for row in rows} == {
        *(("cart.test.js", path) for path in ("cart.test.js", "cart.js", "money.js")),
        *(("mail.test.js", path) for path in ("mail.test.js", "mail.js")),
    }
