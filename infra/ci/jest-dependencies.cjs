// A Jest reporter that writes which files each test file loaded, as a table for `flakypipe upload`:
//   jest --coverage --reporters=default --reporters=./jest-dependencies.cjs
const { execFileSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const relative = (folder, file) => path.relative(folder, file).split(path.sep).join("/");

module.exports = class {
  root = execFileSync("git", ["rev-parse", "--show-toplevel"], { encoding: "utf8" }).trim();
  rows = [];

  onTestResult(test, result) {
    // A file that failed may have stopped before it loaded all that it needs.
    if (!result.coverage || result.testExecError || result.numFailingTests) return;
    const test_id = relative(process.cwd(), test.path);
    for (const file of [test.path, ...Object.keys(result.coverage)]) {
      this.rows.push(JSON.stringify({ test_id, path: relative(this.root, file) }) + "\n");
    }
  }

  onRunComplete() {
    fs.writeFileSync("dependencies.jsonl", this.rows.join(""));
  }
};
