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
    "Pipeline": "pipelines.definition",
    "PipelineError": "pipelines.problems",
    "Settings": "settings",
    "Task": "registry",
    "Usage": "usage",
    "UsageError": "errors",
    "all_tasks": "registry",
    "compile_pipeline": "pipelines.compiler",
    "create_pipeline": "pipelines.builder",
    "load_pipeline": "pipelines.loading",
    "load_settings": "settings",
    "run_pipeline": "pipelines.runs.hosting",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
