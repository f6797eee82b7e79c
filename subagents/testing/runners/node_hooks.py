"""Getting `node.cjs` into every Node that a test command starts, to add a runner's options."""

import re
from collections.abc import Sequence

from subagents.testing.runners.harness import Harness

_SCRIPT_FILE = re.compile(r"\.[cm]?[jt]sx?$")
_FOLDER = re.compile(r"(?:src|lib|tests?|__tests__)|[\w.@-]+(?:/[\w.@-]+)+")
# The wrapper sets the variable anew for each Node, since a script in package.json may replace it.
_WRAPPER = """
hook=$GOFER_HARNESS/node.cjs
if [[ $1 == -* && " $* " == *" --test "* ]]; then
    exec "$real" -e 'require(process.argv[1]).runNodeTest(process.argv.slice(2))' -- "$hook" "$@"
fi
[[ $NODE_OPTIONS == *"$hook"* ]] || export NODE_OPTIONS="$NODE_OPTIONS --require \\"$hook\\""
exec "$real" "$@"
"""


def add_node_options(harness: Harness, runner: str, **request: Sequence[str]) -> None:
    """Tell the hook what to add to the command line of one runner."""
    harness.write_json(f"{runner}.json", request)
    if not (harness.folder / "node.cjs").exists():
        harness.add_hook("node.cjs")
        harness.wrap("node", _WRAPPER)


def files_and_names(tests: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split IDs such as `file::name`. A list is empty if some ID leaves that part open."""
    files = []
    names = []
    for test in tests:
        file, separator, name = test.partition("::")
        if not (separator or _SCRIPT_FILE.search(file) or _FOLDER.fullmatch(file)):
            file, name = "", test
        files.append(file)
        names.append(name)
    return (list(dict.fromkeys(files)) if all(files) else [], names if all(names) else [])
