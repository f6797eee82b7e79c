import subprocess
import sys
from pkgutil import walk_packages

from subagents import radar, sandbox, testing, undo

SCRIPT = """
import sys
from subagents.preload import preload

list(preload())
print(*sys.modules)
"""


def test_the_radar_test_runs_undo_and_the_sandbox_are_loaded_ahead_of_time():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)

    wanted = {
        module.name
        for package in (radar, sandbox, testing, undo)
        for module in walk_packages(package.__path__, f"{package.__name__}.")
        if ".supervisor" not in module.name and ".gofer_hooks" not in module.name
    }
    assert wanted - set(output.split()) == set()
    assert {"pytest", "mcp", "acp"}.isdisjoint(output.split())
