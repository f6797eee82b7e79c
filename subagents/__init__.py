"""Gofer's engine. What this module exports is public; everything else is internal.

The exports load on first use, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "Caller": "context",
    "Context": "context",
    "Engine": "engine",
    "GoferError": "errors",
    "Outcome": "registry",
    "Settings": "settings",
    "Task": "registry",
    "Usage": "usage",
    "UsageError": "errors",
    "all_tasks": "registry",
    "load_settings": "settings",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
