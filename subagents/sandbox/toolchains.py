"""The system's programs and the operator's toolchains, as a confined command gets them."""

import hashlib
import os
from dataclasses import dataclass
from glob import escape, glob
from pathlib import Path

from subagents.sandbox.program_files import ProgramFiles
from subagents.sandbox.shown_paths import (
    SYSTEM_FOLDERS,
    ShownPaths,
    list_folder,
    operator_folder,
    read_text,
)
from subagents.sandbox.version_managers import (
    VersionManager,
    default_version_files,
    environment_before_pyenv,
    version_managers,
)
from subagents.settings import Settings

# The rest of /etc stays hidden, since services keep their keys there.
_READABLE_IN_ETC = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d passwd group shells
    localtime timezone locale.alias os-release debian_version lsb-release
    hosts host.conf resolv.conf nsswitch.conf gai.conf networks protocols services rpc
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies
    pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust pki/java
    mime.types magic fonts terminfo maven gitconfig gitattributes
""".split()  # noqa: SIM905
_PATTERNS_IN_ETC = ("/etc/java*", "/etc/python3*", "/etc/php/*/cli", "/etc/php/*/mods-available")
# These lie in folders that are shown, and are withheld if they hold a credential.
_SYSTEM_SETTINGS_FILES = (
    "/etc/gitconfig",
    "/etc/maven/settings.xml",
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
    "/usr/local/pip.conf",
    "/usr/pip.conf",
)
_SETTINGS_FILES_OF_A_VERSION = ("pip.conf", "etc/npmrc", ".condarc", "conf/settings.xml")
_INHERITED_VARIABLES = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")
# These choose a version or a compiler.
_CHOOSING_VARIABLES = """
    PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN GOTOOLCHAIN UV_PYTHON UV_PYTHON_PREFERENCE
    CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CGO_ENABLED RUSTFLAGS
""".split()  # noqa: SIM905
# Each of these names the top folder of an installation.
_INSTALLATION_VARIABLES = ("JAVA_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "GOROOT")
_FOR_REUSABLE_INSTALLS = {
    # An install is made once and then only read, so bytecode that is missing is never kept.
    "UV_COMPILE_BYTECODE": "1",
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PIPENV_VENV_IN_PROJECT": "1",
    # The cache and the tree may be different mounts, between which there are no hard links.
    "UV_LINK_MODE": "copy",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "COREPACK_ENABLE_AUTO_PIN": "0",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    # The toolchains are read only. With these, a version that is missing is named as the cause.
    "RUSTUP_AUTO_INSTALL": "0",
    # mise asks before it reads a repository's file, to which the sandbox is the answer.
    "MISE_TRUSTED_CONFIG_PATHS": "/",
}
# A change in one of these programs makes installs stale.
_MAIN_PROGRAMS = """
    python python3 uv poetry pdm pipenv node npm pnpm yarn bun cargo rustc rustup go java mvn gradle
    ruby php dotnet cc c++ cmake conda pyenv rbenv mise asdf
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Toolchains:
    """What a confined command needs in order to start the same programs as the operator."""

    # These files and folders are shown read only, each at its own path. Some may not exist.
    paths: tuple[Path, ...]
    # These include PATH, and never HOME.
    variables: dict[str, str]
    # This text changes when a program's version does, and is part of the keys of installs.
    fingerprint: str
    # The folders on the operator's PATH that commands do not get, such as one in the workspace.
    left_out: tuple[str, ...] = ()


def find_toolchains(settings: Settings) -> Toolchains:
    """Return the toolchains on the operator's PATH. This blocks."""
    environment = environment_before_pyenv()
    shown = _system_paths(settings)
    files = ProgramFiles(shown)

    folders = _existing_folders(environment.get("PATH", os.defpath))
    search_path = [folder for folder in folders if shown.may_show(folder)]
    for folder in search_path:
        files.add_folder(folder)
    programs = _find_main_programs(search_path)
    for program in programs.values():
        files.follow_links(program)

    choices = {name: environment[name] for name in _CHOOSING_VARIABLES if name in environment}
    for name in _INSTALLATION_VARIABLES:
        if environment.get(name):
            # If it cannot be shown, programs fail with it. Without it they would take another.
            choices[name] = environment[name]
            files.add_installation(os.path.normpath(environment[name]))
    choices |= _show_user_packages(shown, search_path)
    versions = [_stamp(program) for program in programs.values()]
    for manager in version_managers(search_path):
        is_used = manager.program in programs or str(manager.folder / "shims") in search_path
        if is_used and os.path.isdir(manager.folder):
            choices[manager.variable] = str(manager.folder)
            versions += _show_versions(manager, shown, files)

    inherited = {name: environment[name] for name in _INHERITED_VARIABLES if name in environment}
    path_variable = {"PATH": os.pathsep.join(search_path) or os.defpath}
    return Toolchains(
        paths=shown.as_tuple(),
        variables=_FOR_REUSABLE_INSTALLS | inherited | choices | path_variable,
        fingerprint=hashlib.sha256(ascii((versions, choices)).encode()).hexdigest(),
        left_out=tuple(folder for folder in folders if folder not in search_path),
    )


def variables_for_folders(home: Path, tmp: Path) -> dict[str, str]:
    """Return the variables that make Java use a command's own home and temporary folders.

    Java ignores HOME and TMPDIR. It prints a line about this variable, so set it only where the
    sandbox cannot give the command a passwd file and a /tmp of its own.
    """
    return {"JAVA_TOOL_OPTIONS": f'-Duser.home="{home}" -Djava.io.tmpdir="{tmp}"'}


def _system_paths(settings: Settings) -> ShownPaths:
    """Return what every command is shown, whatever is on PATH."""
    shown = ShownPaths(settings)
    for path in (*map(Path, SYSTEM_FOLDERS), *settings.sandbox_paths):
        shown.add_named(path)
    for name in _READABLE_IN_ETC:
        shown.add_named(f"/etc/{name}")
    for pattern in _PATTERNS_IN_ETC:
        for match in glob(pattern):
            shown.add_named(match)
            shown.withhold(f"{match}/management/jmxremote.password")
    for file in _SYSTEM_SETTINGS_FILES:
        shown.withhold_if_credential(file)
    # Rust's Docker images keep this folder in /usr/local.
    cargo_home = operator_folder("CARGO_HOME", ".cargo")
    for name in ("credentials", "credentials.toml", "config", "config.toml"):
        shown.withhold_if_credential(cargo_home / name)
    return shown


def _existing_folders(path_variable: str) -> list[str]:
    """Return the folders on a PATH that exist, each once."""
    entries = filter(None, path_variable.split(os.pathsep))
    folders = dict.fromkeys(os.path.normpath(os.path.expanduser(entry)) for entry in entries)
    return [folder for folder in folders if os.path.isdir(folder)]


def _find_main_programs(search_path: list[str]) -> dict[str, str]:
    """Return where each of the main programs is, by name, if it is installed."""
    programs = {}
    for name in _MAIN_PROGRAMS:
        for folder in search_path:
            if os.access(f"{folder}/{name}", os.X_OK):
                programs[name] = f"{folder}/{name}"
                break
    return programs


def _show_user_packages(shown: ShownPaths, search_path: list[str]) -> dict[str, str]:
    """Show the packages of the programs from `pip install --user`, and return their variable."""
    base = operator_folder("PYTHONUSERBASE", ".local")
    if str(base / "bin") not in search_path:
        return {}
    folders = glob(f"{escape(str(base))}/lib/python3*/site-packages")
    for folder in folders:
        shown.add(folder)
    return {"PYTHONUSERBASE": str(base)} if folders else {}


def _show_versions(manager: VersionManager, shown: ShownPaths, files: ProgramFiles) -> list[str]:
    """Show a version manager's toolchains, and return lines that change whenever those do."""
    for part in manager.parts:
        shown.add(manager.folder / part)
    stamps = []
    if manager.default_file:
        shown.add(manager.folder / manager.default_file)
        stamps.append(read_text(manager.folder / manager.default_file))
    versions = glob(f"{escape(str(manager.folder / manager.parts[0]))}/*")
    if manager.program in ("mise", "asdf"):
        # These two have a folder of versions for each tool.
        versions = [version for tool in versions for version in list_folder(tool)]
        stamps += map(read_text, default_version_files().values())
    for version in sorted(versions):
        if os.path.islink(version):
            files.add_installation(os.path.realpath(version))
        for name in _SETTINGS_FILES_OF_A_VERSION:
            shown.withhold_if_credential(f"{version}/{name}")
        # rustup upgrades a toolchain in place, which replaces the files in this folder.
        stamps.append(_stamp(f"{version}/bin"))
    return stamps


def _stamp(path: str) -> str:
    """Return a line that changes when the file at `path` is replaced, or the link is switched."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"
