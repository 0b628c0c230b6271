"""Telling reports from other files, unpacking them, and refusing what is past a limit."""

import contextlib
import gzip
import json
import random
import tarfile
from datetime import UTC, datetime

import pytest

from flakypipe.core.run import RunMetadata
from flakypipe.errors import InputError
from flakypipe.readers.reports import is_report, limits
from tests.support.reports import (
    FAILURE,
    attempts,
    bazel_build,
    bazel_result,
    case,
    json_lines,
    read,
    read_all,
    result_rows,
    suite,
    tarred,
    zipped,
)

REPORT = suite(case("größe", FAILURE), case("u"))
READ = {"a.B::größe": "F", "a.B::u": "P"}
DECLARED = '<?xml version="1.0" encoding="UTF-8"?>\n' + REPORT
CTRF = json.dumps({"results": {"tool": {"name": "x"}, "tests": [{"name": "t", "status": "passed", "retries": 1}]}})

SAVED = {
    "gzip": gzip.compress(REPORT.encode()),
    "zip in a tar.gz": tarred({"inner.zip": zipped({"a.xml": REPORT})}),
    "gzip in a tar": tarred({"a.xml.gz": gzip.compress(REPORT.encode())}, "w"),
    "byte-order mark and CRLF": f"\ufeff{DECLARED}".replace("\n", "\r\n"),
    "ANSI that declares UTF-8": DECLARED.encode("cp1252"),
    "a stray byte in a log": DECLARED.encode().replace(
        b"</testsuite>", b"<system-out>\xff\x81</system-out></testsuite>"
    ),
    "UTF-8 that declares UTF-16": DECLARED.replace("UTF-8", "UTF-16"),
    "blank lines first": f"\n\n{DECLARED}",
    "console output around it": f"Running 2 tests, 1 worker\n{DECLARED}\nDone.",
    "padded with zero bytes": DECLARED + "\0" * 50,
    "two documents": '<?xml version="1.0"?>'
    + suite(case("größe", FAILURE))
    + '<?xml version="1.0"?>'
    + suite(case("u")),
    "other letter case": REPORT.replace("testcase", "TestCase").replace("failure", "Failure"),
    "namespace": REPORT.replace("<testsuites", '<testsuites xmlns="urn:x"'),
    "a comment first": f"<!-- <html> -->{REPORT}",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_report_reads_the_same_however_it_was_saved(content):
    assert attempts(content) == READ
    assert read(content).problem is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "PAR1\n" + DECLARED,
        'test_id,message\nt,"\n<testsuite name=""s"">\nTAP version 13\n1..1\nok 1\n"\n',
        "ok,test_id\nok 1,t\n",
        json_lines({"test_id": "t", "Action": "run", "message": CTRF}),
        json_lines({"commit": "c1", "path": "<testsuite>"}),
        "ok  \texample.com/p\t0.1s\n",
        "<html><testsuite/></html>",
        "<assembly><id>maven</id></assembly>",
    ],
)
def test_tables_and_logs_are_not_reports(text):
    assert not is_report(text.encode())
    with pytest.raises(InputError, match="no test report"):
        read_all(text)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_passes_over_other_files_and_survives_a_bad_member(pack):
    bad = CTRF.replace("[", "[7,")
    reports = read_all(pack({"shot.png": b"\x89PNG\0", "bad.json": bad, "log.txt": "hi", "a.xml": REPORT}), "x")
    assert [(report.name, len(report.cases), bool(report.problem)) for report in reports] == [
        ("x!bad.json", 0, True),
        ("x!a.xml", 2, False),
    ]


def test_no_path_leaves_an_archive(tmp_path):
    outside = tmp_path / "outside.xml"
    assert attempts(zipped({f"../../../..{outside}": REPORT})) == attempts(tarred({str(outside): REPORT})) == READ
    assert not outside.exists()
    outside.write_text(REPORT)
    link = tarfile.TarInfo("link.xml")
    link.type, link.linkname = tarfile.SYMTYPE, str(outside)
    with pytest.raises(InputError, match="no test report"):
        read_all(link.tobuf() + bytes(1024))


def test_no_entity_is_expanded(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    laughs = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    doctype = (
        f'<!DOCTYPE testsuites [<!ENTITY e0 "ha">{laughs}<!ENTITY file SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    )
    report = read(doctype + suite(case("&e9;", "<failure>&file;</failure>")))
    assert [(entry.test_id, entry.message) for entry in report.cases] == [("a.B::&e9;", "&file;")]
    assert "not expanded" in report.notices[0]


@pytest.mark.parametrize("pack", [lambda text: gzip.compress(text.encode()), lambda text: tarred({"a.xml": text})])
def test_a_truncated_archive_keeps_the_complete_cases(pack):
    packed = pack(suite(*(case(f"t{index}") for index in range(3000))))
    reports = read_all(packed[: len(packed) // 2])
    assert 1000 < sum(len(report.cases) for report in reports) < 3000
    assert all(report.problem for report in reports)


def test_xml_that_breaks_in_the_middle_says_where():
    report = read(suite(case("t"), "<testcase name=u>", case("v")))
    assert [entry.test_id for entry in report.cases] == ["a.B::t"]
    assert "line 1" in report.problem


PADDED = suite(case("t", f"<system-out>{' ' * (3 << 20)}</system-out>"), case("u"))
PAST_LIMITS = {
    "report size": ({"REPORT_BYTES": 1 << 20}, gzip.compress(PADDED.encode()), "1 MiB for one report"),
    "unpacked size": ({"UNPACKED_BYTES": 4 << 20}, zipped({"a": PADDED, "b": PADDED}), "4 MiB after decompression"),
    "zip members": ({"ARCHIVE_MEMBERS": 2}, zipped(dict.fromkeys("abc", REPORT)), "2 archive members"),
    "tar members": ({"ARCHIVE_MEMBERS": 2}, tarred(dict.fromkeys("abc", REPORT)), "2 archive members"),
    "tar header": ({}, tarred({"n" * (9 << 20): REPORT}), "list of archive members"),
    "layers": ({}, tarred({"a": tarred({"b": zipped({"c": REPORT})})}), "4 layers"),
    "xml nesting": ({}, suite("<a>" * 200 + "</a>" * 200), "100 levels"),
    "unclosed xml nesting": ({}, "<testsuite>" * 100_000, "100 levels"),
    "json nesting": ({}, CTRF.replace("[", "[" * 100_000), "100 levels"),
    "xml elements": ({"XML_ELEMENTS": 3}, PADDED, "3 XML elements"),
    "xml tag": ({"XML_TAG_BYTES": 1 << 20}, suite(case("t" * (5 << 20))), "in one XML tag"),
    "json values": ({"JSON_VALUES": 3}, CTRF, "3 JSON values"),
    "lines": ({"LINES": 2}, "1..2\nok 1\nok 2\n", "2 lines"),
    "attempts": ({"ATTEMPTS": 3}, zipped({"a": REPORT, "b": REPORT}), "3 attempts"),
}


@pytest.mark.parametrize(("lowered", "content", "reason"), PAST_LIMITS.values(), ids=PAST_LIMITS)
def test_a_file_past_a_limit_is_refused_by_name(monkeypatch, lowered, content, reason):
    for name, value in lowered.items():
        monkeypatch.setattr(limits, name, value)
    with pytest.raises(InputError, match=reason):
        read_all(content)


def test_damage_anywhere_gives_storable_rows_or_a_clear_error():
    rng = random.Random(1)
    run = RunMetadata("c1", datetime.now(UTC))
    texts = [DECLARED, CTRF, bazel_build(bazel_result("PASSED")), "1..2\nok 1 a\n  ---\n  ...\nnot ok 2 # TODO\n"]
    stored = 0
    for sample in [*(text.encode() for text in texts), zipped({"a": REPORT}), tarred({"a": REPORT})] * 50:
        at = rng.randrange(len(sample))
        damage = rng.choice([b"", b"\xff", b"[", b'"', b"\\ud800", b"null", b"&"])
        with contextlib.suppress(InputError):
            stored += result_rows(read_all(sample[:at] + damage + sample[at + rng.choice([0, 1, 999]) :]), run).num_rows
    assert stored > 100
