"""One project for each runner, whose tests do what the files in the folder $LUCK tell them.

The nth execution of a test follows the nth character of the file `SIDE/NAME`, where SIDE is a constant in the project:
1 is a flake, 2 a bug, m leaves a marker, v fails after the marker, and w fails without it. Anything else passes.
"""

import sys
from dataclasses import dataclass

from tests.gate.rerun.test_other_runners import MODULES

FLAKE, BUG = "no reply", "wrong total"


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    # The file that the change edits, with a place for the side.
    source: tuple[str, str]
    test_file: str
    # Each has a place for a test's name.
    test: str
    test_id: str
    command: list[str]
    with_retries: list[str]
    # The flake's message as the runner reports it.
    message: str


_PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", "--junitxml=reports/unit.xml"]
_JEST = ["node", f"{MODULES}/jest/bin/jest.js", "-i", "--transform={}", f"--reporters={MODULES}/jest-junit"]
PROJECTS = {
    "pytest": Project(
        {
            "test_shop.py": f"""import os, pathlib, shop
LUCK, MARKER = pathlib.Path(os.environ["LUCK"]), pathlib.Path("marker")
def check(name):
    with (LUCK / "executions" / name).open("a") as file:
        number = file.tell()
        file.write(".")
    plan = LUCK / shop.SIDE / name
    fate = plan.read_text()[number] if plan.exists() else "0"
    if fate == "m":
        MARKER.touch()
    if fate in "12" or fate == "wv"[MARKER.exists()]:
        raise OSError("{FLAKE}" if fate == "1" else "{BUG}")
""",
            "conftest.py": """import os
def pytest_sessionfinish(session):
    if os.path.exists(os.environ["LUCK"] + "/leak"):
        session.exitstatus = 1
""",
        },
        ("shop.py", "SIDE = '{}'\n"),
        "test_shop.py",
        "def test_{0}():\n    check('{0}')\n",
        "test_shop::test_{}",
        _PYTEST,
        [*_PYTEST, "-p", "pytest_rerunfailures", "--reruns=5"],
        f"OSError: {FLAKE}",
    ),
    "jest": Project(
        {
            "package.json": '{"jest": {"globalTeardown": "./end.js"}, "jest-junit": {"outputDirectory": "reports"}}',
            "end.js": """module.exports = () => {
  if (require("fs").existsSync(process.env.LUCK + "/leak")) process.on("exit", () => { process.exitCode = 1 });
};""",
            "retries.js": "jest.retryTimes(5);",
            "shop.test.js": f"""const fs = require("fs"), luck = process.env.LUCK, side = require("./shop.js");
function check(name) {{
  fs.appendFileSync(`${{luck}}/executions/${{name}}`, ".");
  const number = fs.statSync(`${{luck}}/executions/${{name}}`).size - 1, plan = `${{luck}}/${{side}}/${{name}}`;
  const fate = fs.existsSync(plan) ? fs.readFileSync(plan, "utf8")[number] : "0";
  if (fate == "m") fs.writeFileSync("marker", "");
  if (fate == "1") throw Error("{FLAKE}");
  if (fate == "2" || fate == "wv"[+fs.existsSync("marker")]) throw Error("{BUG}");
}}
""",
        },
        ("shop.js", "module.exports = '{}';\n"),
        "shop.test.js",
        "test('{0}', () => check('{0}'));\n",
        "{}",
        _JEST,
        [*_JEST, "--setupFilesAfterEnv=./retries.js"],
        f"Error: {FLAKE}",
    ),
    "go": Project(
        {
            "go.mod": "module example.com/shop\ngo 1.21\n",
            "shop_test.go": f"""package shop
import ("os"; "testing")
func check(t *testing.T, name string) {{
    luck := os.Getenv("LUCK")
    done, _ := os.ReadFile(luck + "/executions/" + name)
    os.WriteFile(luck+"/executions/"+name, append(done, '.'), 0o600)
    plan, missing := os.ReadFile(luck + "/" + Side + "/" + name)
    if missing != nil {{ return }}
    fate := plan[len(done)]
    if fate == 'm' {{ os.WriteFile("marker", nil, 0o600) }}
    _, unmarked := os.Stat("marker")
    if fate == '1' {{ t.Error("{FLAKE}") }}
    if fate == '2' || fate == 'v' && unmarked == nil || fate == 'w' && unmarked != nil {{ t.Error("{BUG}") }}
}}
func TestMain(m *testing.M) {{
    code := m.Run()
    if _, e := os.Stat(os.Getenv("LUCK") + "/leak"); e == nil && code == 0 {{ println("found a leak"); code = 1 }}
    os.Exit(code)
}}
""",
        },
        ("shop.go", 'package shop\nconst Side = "{}"\n'),
        "shop_test.go",
        'func Test_{0}(t *testing.T) {{ check(t, "{0}") }}\n',
        "example.com/shop::Test_{}",
        ["go", "test", "-trimpath", "-vet=off", "-count=1", "./..."],
        ["gotestsum", "--rerun-fails=5", "--packages=./...", "--", "-trimpath", "-vet=off", "-count=1"],
        f"shop_test.go:12: {FLAKE}",
    ),
}
