"""Which of the operator's files a confined command may be shown.

Landlock cannot hide a file inside a folder that it shows. So a folder that holds something private
is never named: its other entries are.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from subagents.base.files import read_regular
from subagents.base.paths import is_under
from subagents.git.layout import checkout_around
from subagents.settings import Settings

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_CREDENTIALS_IN_HOME = (
    ".aws",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".condarc",
    ".config/gh",
    ".docker/config.json",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".kube",
    ".m2/settings-security.xml",
    ".m2/settings.xml",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".ssh",
)
# Many programs keep their files in each of these, so none is shown whole.
_SHARED_FOLDERS_IN_HOME = (".", ".cache", ".config", ".local/share", ".local/state")
_SHARED_FOLDERS = ("/etc", "/opt", "/run", "/srv", "/tmp", "/var")
_CREDENTIAL = re.compile(
    r"://[^/\s]*@|/t/[\w-]+/|_auth|_password|<password>|<passphrase>|<httpHeaders>|PRIVATE KEY"
    r"|extraheader|(?:password|token|secret)\w*[\"']?\s*[=:]",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"<!--.*?-->|^[ \t]*[#;][^\n]*", re.DOTALL | re.MULTILINE)
_LARGEST_SETTINGS_FILE = 1_000_000


def operator_home() -> Path:
    return Path(os.path.expanduser("~"))


def operator_folder(variable: str, default: str | Path) -> Path:
    """Return the path that `variable` names, or else `default` in the operator's home folder."""
    value = os.environ.get(variable, "")
    return Path(value) if os.path.isabs(value) else operator_home() / default


def read_text(file: Path | str) -> str:
    """Return the text of one of the operator's settings files, or "" if it cannot be read."""
    try:
        content = read_regular(os.path.realpath(file), _LARGEST_SETTINGS_FILE) or b""
    except (OSError, ValueError):
        return ""
    return content.decode("utf-8-sig", errors="replace")


def list_folder(folder: Path | str) -> list[str]:
    """Return the sorted paths of a folder's entries, or none if it cannot be read."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def is_system_path(path: str) -> bool:
    return any(is_under(path, folder) for folder in SYSTEM_FOLDERS)


def can_withhold(file: Path, settings: Settings) -> bool:
    """Return False for a file in the system's folders, or in a checkout, which tests copy."""
    if file.is_relative_to(settings.home):
        return True
    is_in_checkout = file.is_relative_to(settings.workspace) and checkout_around(file.parent)
    return not (is_system_path(str(file)) or is_in_checkout)


class ShownPaths:
    """The files and folders to show read only, collected without anything private."""

    def __init__(self, settings: Settings) -> None:
        home = operator_home()
        self._paths: set[str] = set()
        workspaces = filter(None, (settings.workspace, settings.named_workspace))
        self._workspaces = {os.path.realpath(workspace) for workspace in workspaces}
        shared = [*_SHARED_FOLDERS, *(f"{home}/{name}" for name in _SHARED_FOLDERS_IN_HOME)]
        self._shared = {os.path.realpath(folder) for folder in shared}
        # Gofer's home is private even before it exists.
        self._private = {os.path.realpath(settings.home)}
        for file in (settings.config, ".env", settings.workspace / ".env", *settings.key_files):
            if file:
                self.withhold(file)
        for name in _CREDENTIALS_IN_HOME:
            # An operator who names such a file itself wants commands to have it.
            if home / name not in settings.sandbox_paths:
                self.withhold(home / name)
        # A folder around the workspace would show the files that rules guard in it.
        for workspace in self._workspaces:
            is_wanted = any(
                is_under(workspace, str(path)) or is_under(str(path), workspace)
                for path in settings.sandbox_paths
            )
            if not (is_wanted or self._is_too_wide(workspace)):
                self.withhold(workspace)

    def withhold(self, path: Path | str) -> None:
        """Keep `path` from commands, even if a folder around it is shown."""
        if os.path.exists(path):
            self._private.add(os.path.realpath(path))

    def withhold_if_credential(self, file: Path | str) -> None:
        """Withhold a settings or certificate file if it has a password, a token or a key."""
        if os.path.isfile(file) and _CREDENTIAL.search(_COMMENT.sub("", read_text(file))):
            self.withhold(file)

    def may_show(self, path: Path | str) -> bool:
        """Return whether a path that Gofer has found by itself is fit to be shown."""
        if not os.path.isabs(path):
            return False
        real = os.path.realpath(path)
        if self._is_too_wide(real) or self._is_private(real):
            return False
        return not (self._is_in_workspace(real) or self._is_in_workspace(os.path.normpath(path)))

    def add(self, path: Path | str) -> bool:
        """Show a path that Gofer has found, if it exists and is fit. Return whether it is shown."""
        if not (os.path.exists(path) and self.may_show(path)):
            return False
        # A link is of no use without the place that it leads to.
        self._paths.update((os.path.normpath(path), os.path.realpath(path)))
        return True

    def add_named(self, path: Path | str) -> None:
        """Show a path that Gofer's code or its settings name outright."""
        self._paths.add(str(path))

    def as_tuple(self) -> tuple[Path, ...]:
        """Return the paths, of which none lies in another, and none holds anything private."""
        outermost: list[str] = []
        for path in sorted(self._paths, key=lambda path: path.split("/")):
            if not (outermost and is_under(path, outermost[-1])):
                outermost.append(path)
        return tuple(Path(part) for path in outermost for part in self._public_parts(path))

    def _public_parts(self, path: str) -> Iterable[str]:
        """Return `path` itself, or those of its entries that lead to nothing private."""
        real = os.path.realpath(path)
        if self._is_private(real):
            return []
        if not any(is_under(private, real) for private in self._private):
            return [path]
        parts: list[str] = []
        for entry in list_folder(path):
            # A link that is named on its own would show its target, which may be anywhere.
            target = os.path.realpath(entry)
            stays_inside = target != real and is_under(target, real)
            if stays_inside:
                parts += self._public_parts(entry)
        return parts

    def _is_too_wide(self, real: str) -> bool:
        return real == "/" or any(is_under(folder, real) for folder in self._shared)

    def _is_private(self, real: str) -> bool:
        return any(is_under(real, private) for private in self._private)

    def _is_in_workspace(self, path: str) -> bool:
        """Return whether a repository could have put something at `path`."""
        around = [top for top in self._workspaces if top == "/" or is_under(path, top)]
        if any(not self._is_too_wide(top) for top in around):
            return True
        # A workspace as wide as the home folder holds toolchains too. There only its checkouts
        # count, and not the hidden ones, such as ~/.pyenv, or a home folder that is kept in git.
        checkout = checkout_around(Path(path)) if around else None
        return checkout is not None and not (
            "/." in str(checkout) or self._is_too_wide(str(checkout))
        )
