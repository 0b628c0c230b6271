"""Build test ids from a runner's names, and split the ids into those names again. See docs/formats.md."""

import hashlib
import re

from flakypipe.core.job_secrets import name_without_job_secrets
from flakypipe.core.privacy import without_nul

SEPARATOR = "::"
TITLE_SEPARATOR = " \u203a "
LONGEST_ID = 2000
# This matches the name of a JavaScript or TypeScript file.
SCRIPT_FILE = re.compile(r"\.[cm]?[jt]sx?$")

# Each pattern needs surrounding text, so that a parameter such as 0xDEADBEEF or ada@cafe.org is left alone.
_VOLATILE = (
    (re.compile(r"\$\$Lambda(?:\$\d+)?/(?:0x[0-9a-f]+|\d+)"), "$$Lambda"),
    (re.compile(r"(?<![\w$])(?=[\w$]*?[A-Z])([\w$]++;?)@[0-9a-f]{4,8}(?![\w@-]|\.\w)"), r"\1@HASH"),
    (re.compile(r"(Mock for [\w$]{1,200}, hashCode: )\d+"), r"\1HASH"),
    (re.compile(r"( at |\w:)0x[0-9a-fA-F]{8,16}(?=[>, ])"), r"\g<1>0xADDRESS"),
    (re.compile(r"(?<![0-9A-Za-z])0x(?:c0|140)[0-9a-f]{8}(?![0-9A-Za-z])"), "0xADDRESS"),
)
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\x7e\x80-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_ABSOLUTE_PATH = re.compile(r"/|[A-Za-z]:/|file:")


def normalise(test_id: str) -> str:
    """Return the id without the parts that change from run to run, such as object addresses and the job's secrets."""
    test_id = name_without_job_secrets(test_id)
    if _may_be_volatile(test_id):
        for pattern, replacement in _VOLATILE:
            test_id = pattern.sub(replacement, test_id)
    test_id = without_nul(test_id)
    if not test_id.isascii():
        test_id = test_id.encode(errors="backslashreplace").decode()  # JSON can spell half a surrogate pair.
    if len(test_id) > LONGEST_ID:
        return f"{test_id[: LONGEST_ID - 17]}~{hashlib.sha256(test_id.encode()).hexdigest()[:16]}"
    return test_id


def are_normal(test_ids: list[str]) -> bool:
    """Return True only if `normalise` would change none of the ids. This is much quicker than trying each id."""
    joined = " ".join(test_ids)
    is_plain = joined.isascii() and "\0" not in joined and name_without_job_secrets(joined) == joined
    return is_plain and not _may_be_volatile(joined) and max(map(len, test_ids), default=0) <= LONGEST_ID


def join_id(group: str, name: str) -> str:
    """Return the id of a test within a class, module or package, or of the group itself when there is no name."""
    return f"{group}{SEPARATOR}{name}" if group and name else group or name


def split_id(test_id: str) -> tuple[str, str]:
    """Split an id into class and method, module and function, or Go package and test. A group's id has no name."""
    group, _, name = test_id.partition(SEPARATOR)
    return group, name


def method_id(class_name: str, name: str) -> str:
    """Return a method's id without empty brackets, because Gradle writes `works()` where Maven writes `works`."""
    if name.endswith("()") and name[:-2].isidentifier():
        name = name[:-2]
    return join_id(class_name, name)


def pytest_test_id(node_id: str) -> str:
    """Return the id that pytest's JUnit report yields for a node id."""
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    *groups, name = path.replace("/", ".").removesuffix(".py"), *names
    name = _NOT_IN_XML.sub(_spelled_as_pytest_does, name + bracket + parameters)
    return normalise(join_id(".".join(groups), name).strip())


def pytest_node_id(test_id: str, file: str = "") -> str:
    """Reverse `pytest_test_id`. Without a file, guess that the trailing capitalised names are classes."""
    group, name = split_id(test_id)
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{group}.".startswith(f"{module}."):
        classes = group[len(module) :].split(".")[1:]
    else:
        parts, classes = group.split("."), []
        while name and len(parts) > 1 and parts[-1][:1].isupper():
            classes.insert(0, parts.pop())
        file = "/".join(parts) + ".py"
    return "::".join(filter(None, [file, *classes, name]))


def playwright_id(file: str, *titles: str) -> str:
    return TITLE_SEPARATOR.join(filter(None, [file.replace("\\", "/"), *titles]))


def split_playwright_id(test_id: str) -> tuple[str, list[str]]:
    """Return the file, relative to the test folder, and the titles from the outermost `describe` to the test."""
    file, *titles = test_id.split(TITLE_SEPARATOR)
    return file, titles


def nextest_id(binary: str, name: str) -> str:
    """Join the binary and the name with a space, as nextest prints them, because both can hold `::`."""
    return f"{binary} {name}".strip()


def split_nextest_id(test_id: str) -> tuple[str, str]:
    binary, _, name = test_id.partition(" ")
    return binary, name


def bazel_id(label: str) -> str:
    """Return the label without the `@` or `@@` that some versions of Bazel write for the main repository."""
    return label.lstrip("@") if label.startswith(("@//", "@@//")) else label


def javascript_id(file: str, full_title: str) -> str:
    """Join the file and the title. An absolute path differs between machines, so it is left out of the id."""
    file = file.replace("\\", "/").removeprefix("./")
    return join_id("" if _ABSOLUTE_PATH.match(file) else file, full_title.strip())


def dotnet_id(class_name: str, name: str) -> str:
    """.NET formats differ in whether the name repeats the class, and some give only the full name."""
    if not class_name:
        class_name = name.partition("(")[0].rpartition(".")[0]
    return method_id(class_name, name.removeprefix(f"{class_name}."))


def joined_variant(of_run: str, of_report: str) -> str:
    """Join the variant that the user gave the run and the report's variant, unless the first includes the second."""
    if not of_report or f"/{of_report.lower()}/" in f"/{of_run.lower()}/":
        return of_run
    return f"{of_run}/{of_report}" if of_run else of_report


def _may_be_volatile(text: str) -> bool:
    return "@" in text or "0x" in text or "hashCode" in text or "$$Lambda" in text


def _spelled_as_pytest_does(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"#x{code:02X}" if code <= 0xFF else f"#x{code:04X}"
