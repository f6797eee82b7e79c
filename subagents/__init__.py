"""Gofer's engine. What this module exports is public; everything else is internal.

The exports load on first use, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "Caller": "core.caller.Caller",
    "Context": "engine.Context",
    "Engine": "engine.Engine",
    "GoferError": "base.errors.GoferError",
    "Outcome": "core.outcome.Outcome",
    "Pipeline": "pipelines.definition.Pipeline",
    "PipelineError": "pipelines.problems.PipelineError",
    "Settings": "settings.Settings",
    "Task": "errands.Errand",
    "Usage": "core.usage.Usage",
    "UsageError": "base.errors.UsageError",
    "all_tasks": "errands.all_errands",
    "compile_pipeline": "pipelines.compiler.compile_pipeline",
    "create_pipeline": "pipelines.builder.create_pipeline",
    "load_pipeline": "pipelines.loading.load_pipeline",
    "load_settings": "settings.load_settings",
    "run_pipeline": "pipelines.runs.hosting.run_pipeline",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    """Import an export when it is first asked for."""
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _EXPORTS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
