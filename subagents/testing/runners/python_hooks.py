"""Getting `gofer_hooks` into every Python that a test command starts, for pytest and unittest."""

import re
import shutil

from subagents.testing.runners.coverage import watch_python_files
from subagents.testing.runners.harness import HOOKS, Harness

# Any Python runs this at its start, however old. The project's own sitecustomize is read after it.
# No code here or in the hooks has a file's name, or a coverage tool would measure it.
_STARTUP = """
import os, sys
folder = os.path.dirname(__file__)
sys.path[:] = [path for path in sys.path if path != folder]
if sys.version_info >= (3, 7):
    from importlib.machinery import FileFinder, SourceFileLoader

    class NamelessLoader(SourceFileLoader):
        def get_code(self, name):
            return compile(self.get_data(self.path), "<gofer>", "exec")

    packages = os.path.join(folder, "packages")
    for path in (packages, os.path.join(packages, "gofer_hooks")):
        sys.path_importer_cache[path] = FileFinder(path, (NamelessLoader, [".py"]))
    sys.path.append(packages)
    import gofer_hooks.startup
this_module = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = this_module
"""
_ASSIGNMENT = re.compile(r"(?<![\w${])PYTHONPATH=(?=[^\s;])")
_PROGRAMS = ("python", "python3", "pytest", "coverage", "uv", "poetry")
_ADD_TO_PATH = 'export PYTHONPATH="$GOFER_HARNESS/python${PYTHONPATH:+:$PYTHONPATH}"'
_WRAPPER = f"""
[[ $PYTHONPATH == "$GOFER_HARNESS"/* ]] || {_ADD_TO_PATH}
exec "$real" "$@"
"""


def add_python_hooks(harness: Harness) -> None:
    """Put the hooks on PYTHONPATH, and keep them there if the command sets that variable."""
    folder = harness.folder / "python"
    if folder.exists():
        return
    package = folder / "packages/gofer_hooks"
    package.mkdir(parents=True)
    for module in HOOKS.glob("*.py"):
        shutil.copyfile(module, package / module.name)
    (folder / "sitecustomize.py").write_text(f"exec({_STARTUP!r})\n")
    watch_python_files(harness)
    if not harness.mentions("PYTHONPATH"):  # `PYTHONPATH ?= src` must still find it unset.
        harness.shell_lines.append(_ADD_TO_PATH)
    harness.script = _ASSIGNMENT.sub('PYTHONPATH="$GOFER_HARNESS/python":', harness.script)
    for program in _PROGRAMS:
        harness.wrap(program, _WRAPPER)
