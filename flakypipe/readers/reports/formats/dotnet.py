"""What the .NET formats have in common."""

import re

# A folder of the build's output: bin/Debug/net8.0-windows/, or artifacts/bin/Shop/debug_net48/.
_FRAMEWORK = re.compile(r"[/\\_](net(?:coreapp)?\d+\.\d+(?:-[a-z]+[\d.]*)?|net[1-4]\d\d?)(?=[/\\_])")
_FRAMEWORK_NAME = re.compile(r"\.NET(CoreApp|Framework),Version=v(\d+)\.([\d.]+)")
_CLEAN_UP = re.compile(r"\n(?=\s*(?:TearDown : |TestCleanup method ))")


def target_framework(assembly_path: str, full_name: str = "") -> str:
    """As a project file spells it, or empty."""
    if in_path := _FRAMEWORK.findall(assembly_path.lower()):
        return str(in_path[-1])
    if not (named := _FRAMEWORK_NAME.match(full_name)):
        return ""
    kind, major, minor = named.groups()
    if kind == "Framework":
        return f"net{major}{minor.replace('.', '')}"
    return f"{'net' if int(major) >= 5 else 'netcoreapp'}{major}.{minor}"


def clean_up_errors(message: str) -> tuple[str, ...]:
    """NUnit and MSTest append an error in clean-up to the test's own message."""
    return tuple(_CLEAN_UP.split(message)[1:]) if message else ()
