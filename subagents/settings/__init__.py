"""Gofer's settings: one frozen object, read from flags, the environment and files."""

from subagents.settings.loading import load_settings
from subagents.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
