"""Telling from a failed command's output whether the sandbox, and not the code, made it fail."""

import os
import re
import shutil
from pathlib import Path

from subagents.base.text import listed
from subagents.sandbox.command import Command, CommandResult

# The shell exits with this code when it cannot find a program.
NOT_FOUND_CODE = 127
_LONGEST_HOST_LIST = 200
_TELLS_AN_ERROR = re.compile(
    r"(?i)error|exception|fatal|errno|curl:|╰─▶|hint|dial tcp|no such|cannot"
)
# pytest prints the source of a test that failed, where an error may be raised or expected.
_IS_SOURCE = re.compile(r"[\s>]*(?:raise|throw|with|assert|except)\b|.*side_effect")
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Could not resolve host|Network is unreachable"
    r"|\b(EAI_AGAIN|ENETUNREACH|ENOTCACHED|UnknownHostException)\b|Network connectivity is disabled"
    r"|but --offline was specified|in offline mode|disabled by GOPROXY=off|dial tcp: lookup "
)
_MISSING_PROGRAM = re.compile(r"([\w.+-]{1,100}): (?:command )?not found")
_REFUSED_FILE = re.compile(r"(?im)^.*(?:read-only file system|permission denied|\bEROFS\b).*$")
_ABSOLUTE_PATH = re.compile(r"(?<![\w.~/])/[\w.+@/-]{1,300}")
# This is how Python, Node, Go, Rust and Java report a socket that they were not allowed to open.
_REFUSED_SOCKET = re.compile(
    r"(?m)^(E +)?PermissionError: \[Errno 13\] Permission denied$|\b(listen|bind|connect) EACCES"
    r"|socket: permission denied|SocketException: Permission denied"
    r"|Address family not supported|\bEAFNOSUPPORT\b"
)


def describe_refusal(hosts: list[str]) -> str:
    """Return the sentences that name the refused hosts, and the setting that would allow them."""
    return (
        f"Gofer's sandbox refused to connect to {listed(hosts, _LONGEST_HOST_LIST)}. "
        "Whoever runs Gofer can allow a host with setup_hosts in gofer.toml."
    )


def error_lines(output: str) -> list[str]:
    """Return the lines of a command's output that report an error."""
    lines = filter(_TELLS_AN_ERROR.search, output.splitlines())
    return [line for line in lines if not _IS_SOURCE.match(line)]


def confinement_in(output: str, command: Command, ending: CommandResult) -> str | None:
    """Return how the sandbox got in a failed command's way and what to do, or None if it did not.

    The signs are narrow, since a wrong guess would excuse code that is broken.
    """
    if ending.refused_hosts:
        return describe_refusal(ending.refused_hosts)
    if ending.unreachable_hosts:
        hosts = listed(ending.unreachable_hosts, _LONGEST_HOST_LIST)
        return (
            f"Gofer's machine could not reach {hosts}. "
            "Try again later, or have whoever runs Gofer check its network."
        )
    if command.network == "none" and any(map(_NO_NETWORK.search, error_lines(output))):
        return "Gofer's sandbox gives this command no network, so `setup` must fetch what it needs."
    missing_programs = _MISSING_PROGRAM.findall(output) if ending.code == NOT_FOUND_CODE else []
    for program in missing_programs:
        if shutil.which(program):
            return (
                f"Gofer's sandbox does not show {program}. "
                "Add the folder where it is installed to GOFER_SANDBOX_PATHS."
            )
    outside_path = _refused_path(output, command, ending)
    if outside_path:
        return (
            f"Gofer's sandbox kept this command from {outside_path}. A command can write only to "
            "the repository, $HOME and $TMPDIR, and GOFER_SANDBOX_PATHS lets it read more."
        )
    if ending.is_under_landlock and _REFUSED_SOCKET.search(output):
        return (
            "Under Landlock, Gofer's sandbox allows no socket but TCP on 127.0.0.1. "
            "With bubblewrap it allows them all: see docs/setup.md."
        )
    return None


def _refused_path(output: str, command: Command, ending: CommandResult) -> str | None:
    """Return a path outside the command's own folders that an error says it could not use."""
    own_folders = [command.folder, command.scratch, command.home.target]
    own_folders += [mount.target for mount in command.mounts]
    if not ending.is_under_landlock:  # Under bubblewrap, /tmp is the command's own too.
        own_folders.append(Path("/tmp"))
    for line in _REFUSED_FILE.findall(output):
        paths = [Path(os.path.normpath(path)) for path in _ABSOLUTE_PATH.findall(line)]
        # The error's file comes last, after such things as the name of the shell.
        is_outside = paths and not any(map(paths[-1].is_relative_to, own_folders))
        # What does not start at a real folder is something else, such as part of a URL.
        is_real = is_outside and os.path.isdir(Path(*paths[-1].parts[:2]))
        if is_real and not shutil.which(paths[-1]):
            return str(paths[-1])
    return None
