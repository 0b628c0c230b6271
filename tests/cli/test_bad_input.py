"""Whatever goes wrong around a command, it ends with a line and no traceback."""

import os
import signal
import subprocess
import sys
import time
from datetime import date

import psutil
import pytest

from flakypipe.exports.demo.source import KEY_PATTERN, write_source
from flakypipe.tables.judged import SUSPECTS
from tests.support.pipeline import publish_rows
from tests.support.processes import descendants_running, still_alive

FLAKYPIPE = [sys.executable, "-m", "flakypipe"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("spark_conf" + ".a" * 1500 + " = 1", "nested too deeply"),
        ("window_days = " + "9" * 5000, "not valid TOML"),
        ('warehouse = "a\\u0000"', "holds a NUL"),
    ],
    ids=["lists", "tables", "number", "nul"],
)
def test_an_odd_settings_file(cli, tmp_path, text, cause):
    (tmp_path / "odd.toml").write_text(text)
    assert cause in cli("releases", "--config", tmp_path / "odd.toml").stderr


def test_deep_json_in_a_variable(cli, monkeypatch):
    monkeypatch.setenv("FLAKYPIPE_SPARK_CONF", "[" * 100_000)
    assert "nested too deeply" in cli("releases").stderr


def test_bad_bytes_in_a_flag(cli, tmp_path):
    result = cli("report", "--warehouse", tmp_path, "--title", os.fsdecode(b"caf\xe9"))
    assert "report_title: it holds a NUL, or bytes that are not UTF-8" in result.stderr


def test_a_closed_pipe_is_silent(tmp_path):
    publish_rows(tmp_path, date(2026, 3, 1), {SUSPECTS: [{"commit": "a"}]})
    reading, writing = os.pipe()
    os.close(reading)
    command = [*FLAKYPIPE, "table", "suspects", "--warehouse", tmp_path, "--format", "csv"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_ctrl_c_without_spark(cli, monkeypatch):
    monkeypatch.setattr("flakypipe.config.load_settings", lambda *_, **__: signal.default_int_handler(2, None))
    result = cli("report")
    assert (result.exit_code, result.stderr) == (130, "Interrupted.\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "moment"), [("spark", "as the JVM starts"), ("spark", "amid a stage"), ("embedded", "amid a stage")]
)
def test_ctrl_c_leaves_no_process(tmp_path, monkeypatch, engine, moment):
    monkeypatch.setenv("FLAKYPIPE_ENGINE", engine)
    write_source(tmp_path / "source", last_day=date(2026, 3, 31))
    monkeypatch.setenv("FLAKYPIPE_KEY_PATTERN", KEY_PATTERN)
    command = [*FLAKYPIPE, "run", tmp_path / "source", "--warehouse", tmp_path / "warehouse"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        if moment == "amid a stage":
            next(line for line in run.stderr if "done in" in line)
            time.sleep(1 if engine == "spark" else 0)
        while engine == "spark" and run.poll() is None and not descendants_running(run, "pyspark-shell"):
            time.sleep(0.1)
        children = run.children(recursive=True)
        run.send_signal(signal.SIGINT)
        said = run.stderr.read()
        assert (run.wait(), said.splitlines()[-1], "Traceback" in said) == (130, "Interrupted.", False)
    assert still_alive(children) == []
