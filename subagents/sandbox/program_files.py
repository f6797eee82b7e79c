"""What a folder of programs needs beside itself in order to work: its libraries, its Python."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from subagents.sandbox.shown_paths import (
    ShownPaths,
    is_system_path,
    list_folder,
    operator_home,
    read_text,
)
from subagents.settings import Settings

_PROGRAM_FOLDERS = ("bin", "sbin", "libexec", "condabin")
# An installation's top folder is never shown whole: `etc` and its dot files hold credentials.
_USUAL_PARTS = frozenset({*_PROGRAM_FOLDERS, "lib", "lib32", "lib64", "include", "share"})
# Each kind of installation is known by one entry, and has these further parts.
_PARTS_BY_MARK = {
    "pyvenv.cfg": "pyvenv.cfg",
    "bin/java": "conf jmods jre release",
    "bin/mvn": "boot conf",
    "pkg/tool": "api go.env misc pkg src VERSION",
    "libexec/pyenv": "plugins pyenv.d",
    "libexec/rbenv": "plugins rbenv.d",
    "conda-meta": "compiler_compat etc/fonts go man opt ssl"
    " aarch64-conda-linux-gnu x86_64-conda-linux-gnu",
    # Homebrew's programs load their libraries through `opt`.
    "Cellar": "Cellar opt etc/ca-certificates etc/openssl@3/cert.pem",
}
# These lie in parts that are shown, and are withheld if they hold a credential.
_SETTINGS_FILES = ("conf/settings.xml", "lib/node_modules/npm/npmrc")
_MOST_LINKS_FOLLOWED = 20


class ProgramFiles:
    """Follows programs to the installations that they belong to, and shows those."""

    def __init__(self, shown: ShownPaths) -> None:
        self._shown = shown
        self._seen: set[str] = set()

    def add_folder(self, folder: str) -> None:
        """Show a folder of programs, its installation, and whatever its links lead to."""
        if not self._is_new(folder) or not self._shown.add(folder):
            return
        for spelling in (folder, os.path.realpath(folder)):
            if os.path.basename(spelling) in _PROGRAM_FOLDERS:
                self.add_installation(os.path.dirname(spelling))
        # /usr/bin has thousands of links, nearly all of which stay in /usr.
        if is_system_path(folder) and not folder.startswith("/usr/local/"):
            return
        for entry in list_folder(folder):
            self.follow_links(entry)

    def follow_links(self, program: str) -> None:
        """Show each place that `program` leads to, if it is a link."""
        for _ in range(_MOST_LINKS_FOLLOWED):
            try:
                target = os.readlink(program)
            except OSError:
                return
            if "/" not in target:
                return  # It stays in its folder, whose other entries are followed too.
            folder = os.path.dirname(program)
            if target.startswith(".."):
                folder = os.path.realpath(folder)
            program = os.path.normpath(os.path.join(folder, target))
            self.add_program(program)

    def add_installation(self, top: str) -> None:
        """Show the parts of the installation in `top` that its programs need."""
        home = operator_home()
        # ~/.local/share and ~/lib belong to no one installation.
        is_shared = top in (str(home), str(home / ".local"))
        if is_shared or not self._is_new(f"{top}/") or not self._shown.may_show(top):
            return
        for name in _SETTINGS_FILES:
            self._shown.withhold_if_credential(os.path.join(top, name))
        if is_system_path(top):
            return
        parts = {os.path.basename(entry) for entry in list_folder(top)} & _USUAL_PARTS
        for mark, further_parts in _PARTS_BY_MARK.items():
            if os.path.exists(os.path.join(top, mark)):
                parts.update(further_parts.split())
        for part in parts:
            self._shown.add(os.path.join(top, part))
        self.add_folder(os.path.join(top, "bin"))
        if "pyvenv.cfg" in parts:
            self._add_base_python(top)

    def add_program(self, program: str) -> None:
        """Show a program, with the installation that it is part of."""
        folder = os.path.dirname(program)
        before, packages, _ = program.partition("/node_modules/")
        if packages:
            if self._is_new(before + packages):
                self._shown.add(before + packages)
        elif os.path.basename(folder) in _PROGRAM_FOLDERS:
            self.add_folder(folder)
        elif os.path.isfile(program) and os.access(program, os.X_OK):
            self._shown.add(program)

    def _add_base_python(self, environment: str) -> None:
        """Show the Python that a virtual environment was made from."""
        match = re.search(r"(?m)^home *= *(/.*?)\s*$", read_text(f"{environment}/pyvenv.cfg"))
        if match:
            self.add_folder(match[1])

    def _is_new(self, path: str) -> bool:
        is_new = path not in self._seen
        self._seen.add(path)
        return is_new


def files_of_command_line(settings: Settings, words: Sequence[str]) -> tuple[Path, ...]:
    """Return the files that `words` name by a whole path, with their installations. This blocks."""
    shown = ShownPaths(settings)
    files = ProgramFiles(shown)
    for word in words:
        if os.path.isabs(word) and os.path.isfile(word):
            shown.add(word)
            files.add_program(word)
            files.follow_links(word)
    return tuple(path for path in shown.as_tuple() if not is_system_path(str(path)))
