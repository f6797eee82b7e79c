"""Confinement by Landlock and seccomp, for machines that allow no user namespaces.

Landlock only grants access to real files, so `rules` turns mounts into grants. The `supervisor` is
a process that applies them, filters system calls, and answers those that need judgement.
"""

import json
import os
import sys
from pathlib import Path

from subagents.sandbox.command import Launch
from subagents.sandbox.landlock.rules import grants_for

_NOBODY = "65534"
# With these, another user can work with root's files. Landlock still decides which.
_FILE_CAPABILITIES = "-all,+dac_override,+fowner"


class Landlock:
    """The sandbox that needs no privilege at all, only Linux 6.2."""

    name = "Landlock"
    moves_folders = False

    def command_line(self, launch: Launch) -> list[str]:
        command = launch.command
        plan = {
            "program": launch.program,
            "folder": str(command.folder),
            "grants": grants_for(command.mounts, launch.private / "tmp"),
            "has_host_network": command.network == "host",
            "channel": launch.channel,
            "server_port": launch.server_port,
        }
        plan_file = launch.private / "plan.json"
        plan_file.write_text(json.dumps(plan))
        # The supervisor gets a session of its own. It then outlives a kill of the process group
        # that Gofer started, and can end the processes that have left theirs.
        return [
            *("setsid", "--fork", "--wait"),
            *_drop_privileges(needs_ordinary_user="postgres" in command.services),
            *(sys.executable, "-I", "-m", f"{__name__}.supervisor", str(plan_file)),
        ]


def _drop_privileges(*, needs_ordinary_user: bool) -> list[str]:
    """Return the start of a command line that takes root's powers away, if Gofer has any.

    With `needs_ordinary_user` it changes the user too, since Postgres refuses to run as root.
    """
    has_no_capabilities = "CapPrm:\t0000000000000000" in Path("/proc/self/status").read_text()
    if has_no_capabilities:
        return []
    if os.getuid() != 0:
        return ["setpriv", "--inh-caps=-all"]
    if not needs_ordinary_user:
        return ["setpriv", "--inh-caps=-all", "--bounding-set=-all"]
    return [
        *("setpriv", "--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups"),
        "--securebits=+no_setuid_fixup",
        f"--inh-caps={_FILE_CAPABILITIES}",
        f"--ambient-caps={_FILE_CAPABILITIES}",
        f"--bounding-set={_FILE_CAPABILITIES}",
    ]
