"""Confinement by bubblewrap, which gives a command namespaces of its own."""

import os
import shutil
import sys
from pathlib import Path

from subagents.sandbox.command import Launch, Mount, MountKind, SandboxError

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# Root's commands see this id as their own, since programs such as Postgres refuse to run as root.
_ORDINARY_ID = 1000
# bubblewrap takes at most 9,000 arguments.
_MOST_ARGUMENTS = 8_500
# A socket belongs to the network where it was made. This program makes the server's socket inside
# the sandbox, hands it to Gofer, and then becomes the command.
_HAND_OUT_SERVER_SOCKET = """
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as channel:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    socket.send_fds(channel, [b"."], [listener.fileno()])
os.execvp(sys.argv[3], sys.argv[3:])
"""


class Bubblewrap:
    """The sandbox for machines that let a user create namespaces."""

    name = "bubblewrap"
    moves_folders = True

    def command_line(self, launch: Launch) -> list[str]:
        if not shutil.which("bwrap"):
            raise SandboxError("it is not installed")
        command = launch.command
        user_id = os.getuid() or _ORDINARY_ID
        group_id = os.getgid() or _ORDINARY_ID
        words = ["bwrap", *_ISOLATION, "--uid", str(user_id), "--gid", str(group_id)]
        if command.network == "host":
            words.append("--share-net")
        # Shared memory lies on disk too, where it is counted.
        (launch.private / "shm").mkdir()
        words += ["--proc", "/proc", "--dev", "/dev", "--bind", f"{launch.private}/shm", "/dev/shm"]
        words += ["--remount-ro", "/dev", "--bind", f"{launch.private}/tmp", "/tmp"]

        mounts = [*command.mounts, *_account_files(launch, user_id, group_id)]
        program = launch.program
        if launch.server_port:
            python = Path(sys.executable).resolve()
            library = Path(sys.base_prefix, "lib").resolve()
            mounts[:0] = [Mount(MountKind.READ_ONLY, path, path) for path in (python, library)]
            arguments = [str(launch.channel), str(launch.server_port), *program]
            program = [str(python), "-I", "-S", "-c", _HAND_OUT_SERVER_SOCKET, *arguments]
        for mount in mounts:
            words += _options_for(mount)
        # An empty folder can be made read only only after its mount points have been created.
        for target, mount in {mount.target: mount for mount in mounts}.items():
            if mount.kind is MountKind.EMPTY_FOLDER:
                words += ["--remount-ro", str(target)]
        if len(words) > _MOST_ARGUMENTS:
            raise SandboxError(
                "There are too many secret, guarded or large uncommitted files to protect. "
                "Commit or ignore the large ones, or use a smaller workspace."
            )
        return [*words, "--remount-ro", "/", "--chdir", str(command.folder), "--", *program]


def _options_for(mount: Mount) -> list[str]:
    """Return bubblewrap's options for one mount."""
    source = str(mount.source)
    target = str(mount.target)
    match mount.kind:
        case MountKind.WRITABLE if mount.underlay:
            work_folder = f"{source}.overlay"
            os.makedirs(work_folder, exist_ok=True)
            return ["--overlay-src", str(mount.underlay), "--overlay", source, work_folder, target]
        case MountKind.WRITABLE:
            return ["--bind", source, target]
        case MountKind.READ_ONLY:
            return ["--ro-bind", source, target]
        case MountKind.EMPTY_FOLDER | MountKind.LISTABLE:
            return ["--tmpfs", target]
        case MountKind.EMPTY_FILE:
            return ["--ro-bind", os.devnull, target]
        case MountKind.LINK:
            return ["--symlink", source, target]


def _account_files(launch: Launch, user_id: int, group_id: int) -> list[Mount]:
    """Write the lists of users and groups that name the command's user, and return their mounts."""
    home = launch.command.home.target
    texts = {
        "passwd": f"root:x:0:0::/root:/bin/bash\ngofer:x:{user_id}:{group_id}::{home}:/bin/bash\n"
        "nobody:x:65534:65534::/nonexistent:/bin/false\n",
        "group": f"root:x:0:\ngofer:x:{group_id}:\nnogroup:x:65534:\n",
    }
    for name, text in texts.items():
        (launch.private / name).write_text(text)
    return [Mount(MountKind.READ_ONLY, Path("/etc", name), launch.private / name) for name in texts]
