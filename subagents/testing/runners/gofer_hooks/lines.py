"""Notes which of some changed lines a Python runs, as LCOV records.

A tracer would slow every call down, and displace the project's own coverage tool. So only the
changed statements get a probe, as their file is imported. Files are known by their content, which
also finds a copy that `setup` has installed.
"""

from __future__ import annotations

import ast
import atexit
import builtins
import functools
import hashlib
import io
import json
import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

_PROBE = "__gofer_ran__"


def measure_lines(folder: str) -> None:
    """Watch the files that `measured.json` in the harness lists."""
    measurement = _Measurement(folder)
    get_code = SourceFileLoader.get_code
    run_path = runpy.run_path
    start_process = subprocess.Popen.__init__

    def get_probed_code(loader: Any, name: str) -> Any:
        # Another kind of loader may rewrite the code in its own way.
        is_plain = type(loader) is SourceFileLoader
        return (is_plain and measurement.probed_code(loader.path)) or get_code(loader, name)

    def run_unprobed_path(path_name: Any, *arguments: Any, **options: Any) -> Any:
        measurement.note_unprobed(str(path_name))
        return run_path(path_name, *arguments, **options)

    @functools.wraps(start_process)
    def start_noted_process(process: Any, args: Any, *more: Any, **options: Any) -> None:
        if _starts_python_without_hooks(args, options.get("env"), folder):
            measurement.note_all_unprobed()
        start_process(process, args, *more, **options)

    subprocess.Popen.__init__ = start_noted_process  # type: ignore[method-assign,assignment]
    runpy.run_path = run_unprobed_path
    SourceFileLoader.get_code = get_probed_code  # type: ignore[method-assign,assignment]
    setattr(builtins, _PROBE, measurement.write_once)
    atexit.register(measurement.note_unprobed_modules)
    for script in getattr(sys, "argv", [])[:1]:
        measurement.note_unprobed(script)


def _starts_python_without_hooks(command: Any, env: Any, folder: str) -> bool:
    """Return whether a command is Python, or a script beside it, in an environment of its own."""
    if env is None or ("GOFER_HARNESS" in env and folder in str(env.get("PYTHONPATH"))):
        return False
    words = command if isinstance(command, (list, tuple)) else str(command).split()
    program = str(words[0]) if words else ""
    if os.path.basename(program).startswith("python"):
        return True
    # Outside a virtual environment, all the system's programs may be beside Python.
    script = os.path.join(os.path.dirname(sys.executable), os.path.basename(program))
    return sys.prefix != sys.base_prefix and os.path.isfile(script)


class _Measurement:
    """The watched files of one process, and its report."""

    def __init__(self, folder: str) -> None:
        with open(f"{folder}/measured.json") as file:
            self._watched: list[dict[str, Any]] = json.load(file)
        self._names = {os.path.basename(each["path"]) for each in self._watched}
        self._report = f"{folder}/reports/lines.python.lcov"
        self._written: set[str] = set()
        self._probed: set[str] = set()
        # A test may replace `open`, or fake the file system.
        self._open: Callable[..., Any] = io.FileIO

    def write_once(self, record: str) -> None:
        """Add a record at once, since the process may never exit in good order."""
        if record not in self._written:
            self._written.add(record)
            with suppress(OSError), self._open(self._report, "a") as file:
                file.write(record.encode(errors="replace"))

    def probed_code(self, path: str) -> Any:
        """Return a watched file's code with its probes, or None for any other file."""
        source, watched = self._find(path)
        if not watched:
            return None
        module = ast.parse(source, path)
        for each in watched:
            self.write_once(_record(each["path"], _add_probes(module, each), hits=0))
        self._probed.add(path)
        return compile(module, path, "exec", dont_inherit=True)

    def note_unprobed(self, path: str) -> None:
        """Report a watched file that runs without probes, so that nothing is claimed about it."""
        self._note_unmeasured(self._find(path)[1])

    def note_all_unprobed(self) -> None:
        self._note_unmeasured(self._watched)

    def _note_unmeasured(self, files: list[dict[str, Any]]) -> None:
        for each in files:
            self.write_once(f"SF:{each['path']}\nUNMEASURED\n")

    def note_unprobed_modules(self) -> None:
        for module in list(sys.modules.values()):
            if issubclass(type(module), ModuleType):  # Asking a lazy module itself would load it.
                path = object.__getattribute__(module, "__dict__").get("__file__")
                if isinstance(path, str) and path not in self._probed:
                    self.note_unprobed(path)

    def _find(self, path: str) -> tuple[bytes, list[dict[str, Any]]]:
        """Return a file's content with the watched files that are just like it, if any may be."""
        if os.path.basename(path) not in self._names:
            return b"", []
        try:
            with self._open(path) as file:
                source = file.read()
        except OSError:
            return b"", []
        digest = hashlib.sha256(source).hexdigest()
        return source, [each for each in self._watched if each["sha256"] == digest]


def _record(path: str, lines: set[int], *, hits: int) -> str:
    return f"SF:{path}\n" + "".join(f"DA:{line},{hits}\n" for line in sorted(lines))


def _add_probes(node: Any, watched: dict[str, Any]) -> set[int]:
    """Put a probe before each statement below `node` with a watched line. Return those lines."""
    probed: set[int] = set()
    is_for_types = "TYPE_CHECKING" in ast.dump(node.test) if isinstance(node, ast.If) else False
    for name in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, name, None)
        if not isinstance(block, list) or (is_for_types and name == "body"):
            continue
        with_probes = []
        for child in block:
            lines = _own_lines(child).intersection(watched["lines"])
            if lines:
                with_probes.append(_probe(_record(watched["path"], lines, hits=1), child))
            with_probes.append(child)
            probed |= lines | _add_probes(child, watched)
        block[:] = with_probes
    return probed


def _own_lines(node: Any) -> set[int]:
    """Return a statement's lines without those of its block. One that does nothing has none."""
    is_constant = isinstance(node, ast.Expr) and type(node.value).__name__ in ("Constant", "Str")
    is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
    if not isinstance(node, ast.stmt) or is_constant or is_future:
        return set()
    last = getattr(node, "end_lineno", None) or node.lineno
    inner = [each for each in ast.walk(node) if isinstance(each, ast.stmt) and each is not node]
    if inner:
        last = min(map(_first_line, inner)) - 1
    return set(range(_first_line(node), last + 1))


def _first_line(statement: Any) -> int:
    return int(min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ()))))


def _probe(record: str, statement: Any) -> ast.stmt:
    probe = ast.parse(f"{_PROBE}({record!r})").body[0]
    for node in ast.walk(probe):
        ast.copy_location(node, statement)
    return probe
