"""Settings come from flags, then FLAKYPIPE_* variables, then flakypipe.toml."""

from flakypipe.config.settings import Settings, load_settings

__all__ = ["Settings", "load_settings"]
