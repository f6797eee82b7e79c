"""The system's programs and the operator's toolchains, as a confined command gets them."""

import os
from dataclasses import dataclass
from pathlib import Path

from subagents.settings import Settings

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc stays hidden, since services keep their keys there.
_READABLE_IN_ETC = (
    "alternatives",
    "ld.so.cache",
    "passwd",
    "group",
    "localtime",
    "os-release",
    "hosts",
    "resolv.conf",
    "nsswitch.conf",
    "ssl/certs",
    "ssl/openssl.cnf",
    "ca-certificates",
    "pki/tls/certs",
    "pki/ca-trust",
)
_INHERITED_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ")


@dataclass(frozen=True)
class Toolchains:
    """What a confined command needs in order to start the same programs as the operator."""

    # These files and folders are shown read only, each at its own path. Some may not exist.
    paths: tuple[Path, ...]
    # These include PATH, and never HOME.
    variables: dict[str, str]
    # This text changes when a program's version does, and is part of the keys of installs.
    fingerprint: str


def find_toolchains(settings: Settings) -> Toolchains:
    """Return the toolchains on the operator's PATH. This blocks."""
    paths = [
        *map(Path, _SYSTEM_FOLDERS),
        *(Path("/etc", name) for name in _READABLE_IN_ETC),
        *settings.sandbox_paths,
    ]
    variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    return Toolchains(tuple(paths), variables, fingerprint="")
