"""Settings: one frozen object, declared by topic and read from flags, environment and files."""

from subagents.settings.loading import load_settings
from subagents.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
