"""The programs that choose a toolchain's version when it starts: pyenv, rustup, mise and others.

They look in the home folder, which a confined command does not share. So each is told by a
variable where the operator's versions are.
"""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from subagents.sandbox.shown_paths import operator_folder, operator_home, read_text


@dataclass(frozen=True)
class VersionManager:
    """Where one version manager keeps its toolchains."""

    # The manager counts if this program, or its own `shims` folder, is on PATH.
    program: str
    variable: str
    folder: Path
    # The entries of `folder` that are shown. The first holds the versions.
    parts: tuple[str, ...]
    # The file in `folder` that names the version to use where nothing else does.
    default_file: str | None


def version_managers(search_path: list[str]) -> list[VersionManager]:
    """Return the version managers that Gofer knows, whether or not they are installed."""
    data = operator_folder("XDG_DATA_HOME", ".local/share")

    def manager(
        program: str, variable: str, usual: str | Path, parts: str, default_file: str | None = None
    ) -> VersionManager:
        folder = operator_folder(variable, usual)
        for entry in map(Path, search_path):
            # A service often has the shims on its PATH, and not the variable.
            if entry.name == "shims" and entry.parent.name.lstrip(".") == program:
                folder = entry.parent
        return VersionManager(program, variable, folder, tuple(parts.split()), default_file)

    return [
        manager("pyenv", "PYENV_ROOT", ".pyenv", "versions bin libexec plugins pyenv.d", "version"),
        manager("rbenv", "RBENV_ROOT", ".rbenv", "versions bin libexec plugins rbenv.d", "version"),
        manager("rustup", "RUSTUP_HOME", ".rustup", "toolchains", "settings.toml"),
        manager("uv", "UV_PYTHON_INSTALL_DIR", data / "uv/python", "."),
        manager("mise", "MISE_DATA_DIR", data / "mise", "installs plugins migrations"),
        manager("asdf", "ASDF_DATA_DIR", ".asdf", "installs plugins bin lib"),
    ]


def default_version_files() -> dict[str, Path]:
    """Return the files that name the default versions of mise and asdf, by their usual paths."""
    config = operator_folder("XDG_CONFIG_HOME", ".config")
    mise = operator_folder("MISE_CONFIG_DIR", config / "mise") / "config.toml"
    return {
        ".tool-versions": operator_home() / ".tool-versions",
        ".config/mise/config.toml": operator_folder("MISE_GLOBAL_CONFIG_FILE", mise),
    }


def environment_before_pyenv() -> dict[str, str]:
    """Return Gofer's variables, without those that pyenv added if a shim started Gofer.

    They would put Gofer's own Python in the place of the one that a repository names.
    """
    environment = dict(os.environ)
    started_in = environment.get("PYENV_DIR")
    root = environment.get("PYENV_ROOT")
    if not (started_in and root):
        return environment
    folders = environment.get("PATH", "").split(os.pathsep)
    if folders[0].startswith(f"{root}/versions/") and f"{root}/shims" in folders:
        environment["PATH"] = os.pathsep.join(folders[1:])
    # Any other version than the files give was chosen with `pyenv shell`.
    from_files = _nearest_python_version(Path(started_in)) or _versions_in(Path(root, "version"))
    if environment.get("PYENV_VERSION", "").startswith(from_files):
        environment.pop("PYENV_VERSION", None)
    return environment


def variables_for_checkout(checkout: Path, copy: Path | None = None) -> dict[str, str]:
    """Return the versions that apply in the operator's checkout, and would not in a copy of it.

    These come from a `.python-version` that is untracked or further up, and from `rustup override`.
    A `.python-version` in the folder `copy` wins. This blocks.
    """
    variables = {}
    has_version_file = copy is not None and os.path.lexists(copy / ".python-version")
    python = "" if has_version_file else _nearest_python_version(checkout)
    if python:
        variables["PYENV_VERSION"] = python
    rust = _rustup_override(checkout)
    if rust:
        variables["RUSTUP_TOOLCHAIN"] = rust
    # A version that is set in the shell wins, as it does by hand.
    environment = environment_before_pyenv()
    return {name: value for name, value in variables.items() if name not in environment}


def _nearest_python_version(start: Path) -> str:
    for folder in (start, *start.parents):
        file = folder / ".python-version"
        # A repository's link could lead to any of the operator's files.
        if os.path.isfile(file) and not os.path.islink(file):
            return _versions_in(file)
    return ""


def _versions_in(file: Path) -> str:
    """Return the versions that one of pyenv's files names, in the form of PYENV_VERSION."""
    return ":".join(re.findall(r"(?am)^\s*(\w[\w.+-]*)\s*$", read_text(file)))


def _rustup_override(checkout: Path) -> str | None:
    file = operator_folder("RUSTUP_HOME", ".rustup") / "settings.toml"
    try:
        overrides = tomllib.loads(read_text(file)).get("overrides", {})
    except tomllib.TOMLDecodeError:
        return None
    for folder in (checkout, *checkout.parents):
        if str(folder) in overrides:
            return str(overrides[str(folder)])
        if any(folder.glob("rust-toolchain*")):
            return None
    return None
