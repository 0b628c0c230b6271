"""Build the client from the project's own source. A symbolic link would not survive a clone on Windows."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The night's half cannot run without the libraries that the client lacks.
LEFT_OUT = {"pipeline", "exports", "__pycache__"}


class ProjectSource(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:  # noqa: ARG002
        in_an_sdist = Path(self.root, "flakypipe")
        source = in_an_sdist if in_an_sdist.is_dir() else Path(self.root).parents[1] / "flakypipe"
        parts = (part for part in source.iterdir() if part.name not in LEFT_OUT)
        build_data["force_include"] |= {str(part): f"flakypipe/{part.name}" for part in parts}
