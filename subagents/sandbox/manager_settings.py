"""The operator's settings for package managers, copied without their credentials.

Only keys that are known to hold no secret are copied, and every address loses its user, password
and query. A file that cannot be parsed is passed over: its own program will say what is wrong.
"""

import configparser
import json
import os
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from subagents.sandbox.shown_paths import operator_folder, operator_home, read_text
from subagents.sandbox.version_managers import default_version_files

_VARIABLES = re.compile(
    # Certificates.
    r"(?:NIX_)?SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
    r"|GIT_SSL_CA(?:INFO|PATH)|CARGO_HTTP_CAINFO|BUNDLE_SSL_CA_CERT|COMPOSER_CAFILE"
    r"|(?:CONDA|MAMBA)_SSL_VERIFY|UV_(?:NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST)"
    # Registries.
    r"|(?:PIP|UV)_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS|CONSTRAINT|NO_INDEX)"
    r"|PIP_(?:CERT|TRUSTED_HOST|(?:DEFAULT_)?TIMEOUT)|PIPENV_PYPI_MIRROR|PDM_PYPI_URL"
    r"|UV_(?:INDEX|DEFAULT_INDEX|INDEX_STRATEGY|HTTP_TIMEOUT|PYTHON_INSTALL_MIRROR)"
    r"|(?i:p?npm_config_(?:(?:@[\w.-]+:)?registry|cafile|strict_ssl))"
    r"|YARN_(?:REGISTRY|NPM_REGISTRY_SERVER|HTTPS_CA_FILE_PATH)|BUN_CONFIG_REGISTRY"
    r"|COREPACK_(?:NPM_REGISTRY|INTEGRITY_KEYS)|CARGO_REGISTRIES_\w+_(?:INDEX|PROTOCOL)"
    r"|GO(?:PROXY|SUMDB|NOSUMDB|NOPROXY|PRIVATE|INSECURE)|MVNW_REPOURL"
    r"|BUNDLE_MIRROR__\S+|CONDA_(?:CHANNELS|CHANNEL_ALIAS)"
)
_PIP_KEYS = "index-url extra-index-url find-links no-index trusted-host cert constraint timeout"
_UV_KEYS = (
    "index index-url extra-index-url find-links no-index index-strategy native-tls system-certs"
    " allow-insecure-host python-preference python-install-mirror"
)
_NPM_SETTING = re.compile(
    r"(?m)^[ \t]*((?:@[\w.-]+:)?registry|cafile|strict-ssl|legacy-peer-deps|ignore-scripts"
    r"|replace-registry-host|omit-lockfile-registry-resolved)[ \t]*=[ \t]*(\S+)"
)
_YARN_SETTING = re.compile(r'(?m)^("?(?:(?:@[\w.-]+:)?registry|cafile|strict-ssl)"?) +(\S+)')
_CONDA_KEYS = "channels default_channels channel_alias custom_channels channel_priority ssl_verify"
# A password may hold any character, so everything up to the last `@` of the host part is dropped.
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!\d+/)(?:(?!://)\S)*)@")
_URL = re.compile(r"(?:https?|file)://[^\s,|\"']+", re.IGNORECASE)
_ABSOLUTE_PATH = re.compile(r"(?:^|(?<=[\s,=])|(?<=:)(?!//))/[^\s,:]+")
_QUERY_OR_CONDA_TOKEN = re.compile(r"[?#].*|/t/[^/]+(?=/|$)")


class ManagerSettings:
    """The settings that were copied so far, and the hosts and local paths that they name."""

    def __init__(self) -> None:
        self.hosts: set[str] = set()
        self.paths: set[str] = set()
        self.variables: dict[str, str] = {}
        self.home_files: dict[str, str] = {}

    def clean(self, value: Any) -> Any:
        """Return a setting's value without credentials, and note its hosts and paths."""
        if isinstance(value, dict):
            return {key: self.clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.clean(item) for item in value]
        if not isinstance(value, str):
            return value
        text = _USER_AND_PASSWORD.sub("", os.path.expanduser(value.strip()))
        text = _URL.sub(self._clean_url, text)
        if text.startswith("/"):
            # This is one path, which may have spaces, or a list of paths.
            self.paths.add(text)
        self.paths.update(_ABSOLUTE_PATH.findall(text))
        return text

    def _clean_url(self, match: re.Match[str]) -> str:
        url = _QUERY_OR_CONDA_TOKEN.sub("", match[0])
        with suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme == "file":
                self.paths.add(unquote(parts.path))
            elif parts.hostname:
                self.hosts.add(f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname)
        return url

    def write(self, path: str, text: str) -> None:
        """Keep a file for commands' home folders, unless it is empty."""
        if text:
            self.home_files[path] = text


def copy_manager_settings() -> ManagerSettings:
    """Return the operator's settings from the environment and from settings files."""
    copied = ManagerSettings()
    for copy in _COPIERS:
        # These are the errors of a file that is malformed, or has another shape than expected.
        with suppress(ValueError, TypeError, AttributeError, SyntaxError, configparser.Error):
            copy(copied)
    for name, value in os.environ.items():
        if _VARIABLES.fullmatch(name):
            copied.variables[name] = copied.clean(value)
    return copied


def _copy_pip(copied: ManagerSettings) -> None:
    files: list[Path | str] = [
        *(f"{folder}/pip/pip.conf" for folder in _system_config_folders()),
        "/etc/pip.conf",
        operator_home() / ".pip/pip.conf",
        _config_folder() / "pip/pip.conf",
        os.environ.get("PIP_CONFIG_FILE", ""),
    ]
    if files[-1] == os.devnull:
        return
    parser = configparser.RawConfigParser(strict=False)
    for file in files:
        parser.read_string(read_text(file))
    values: dict[str, str] = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            values |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    lines = [
        f"{key} = {copied.clean(' '.join(value.split()))}\n"
        for key, value in _only(values, _PIP_KEYS).items()
    ]
    if lines:
        copied.write(".config/pip/pip.conf", "".join(["[global]\n", *lines]))


def _copy_uv(copied: ManagerSettings) -> None:
    files: list[Path | str] = [
        "/etc/uv/uv.toml",
        *(f"{folder}/uv/uv.toml" for folder in _system_config_folders()),
        operator_folder("UV_CONFIG_FILE", _config_folder() / "uv/uv.toml"),
    ]
    values: dict[str, Any] = {}
    for file in files:
        table = _only(tomllib.loads(read_text(file)), _UV_KEYS)
        for key, value in table.items():
            # uv joins lists, with the user's entries before the system's.
            values[key] = value + values.get(key, []) if isinstance(value, list) else value
    # Under Landlock, uv would find the system's file, and fail for not being allowed to read it.
    copied.variables["UV_NO_SYSTEM_CONFIG"] = "1"
    copied.write(".config/uv/uv.toml", _toml(copied.clean(values)))


def _copy_npm(copied: ManagerSettings) -> None:
    environment = {name.lower(): value for name, value in os.environ.items()}
    # npm's global file lies beside the `bin` folder that has Node.
    folders = [folder for folder in os.get_exec_path() if os.path.isfile(f"{folder}/node")]
    files: list[Path | str] = [
        "/etc/npmrc",
        *(f"{folder}/../etc/npmrc" for folder in folders[:1]),
        environment.get("npm_config_globalconfig", ""),
        _config_folder() / "pnpm/rc",
        environment.get("npm_config_userconfig") or operator_home() / ".npmrc",
    ]
    values: dict[str, str] = {}
    for file in files:
        values.update(_NPM_SETTING.findall(read_text(file)))
    lines = []
    for key, written in values.items():
        value = _unquoted(written)
        # A variable may stand for the start of an address. Further on, it would be a token.
        variable = re.match(r"\$\{(\w+)\}", value)
        if variable:
            value = os.environ.get(variable[1], "") + value.removeprefix(variable[0])
        lines.append(f"{key}={copied.clean(value)}\n")
    copied.write(".npmrc", "".join(lines))


def _copy_classic_yarn(copied: ManagerSettings) -> None:
    settings = _YARN_SETTING.findall(read_text(operator_home() / ".yarnrc"))
    lines = []
    for key, value in settings:
        is_flag = value in ("true", "false")
        lines.append(f"{key} {value if is_flag else json.dumps(copied.clean(_unquoted(value)))}\n")
    copied.write(".yarnrc", "".join(lines))


def _copy_yarn(copied: ManagerSettings) -> None:
    table = _read_yaml(operator_home() / ".yarnrc.yml")
    values = _only(table, "npmRegistryServer httpsCaFilePath caFilePath unsafeHttpWhitelist")
    if "npmScopes" in table:
        values["npmScopes"] = _only_in_each(table["npmScopes"], "npmRegistryServer")
    copied.write(".yarnrc.yml", _yaml(copied.clean(values)))


def _copy_cargo(copied: ManagerSettings) -> None:
    folder = operator_folder("CARGO_HOME", ".cargo")
    table = tomllib.loads(read_text(folder / "config") or read_text(folder / "config.toml"))
    source_keys = "replace-with registry local-registry directory"
    values = {
        "source": _only_in_each(table.get("source", {}), source_keys),
        "registries": _only_in_each(table.get("registries", {}), "index protocol"),
        "registry": _only(table.get("registry", {}), "default"),
        "http": _only(table.get("http", {}), "cainfo check-revoke multiplexing"),
    }
    values = {key: value for key, value in values.items() if value}
    copied.write(".cargo/config.toml", _toml(copied.clean(values)))


def _copy_go(copied: ManagerSettings) -> None:
    text = read_text(operator_folder("GOENV", _config_folder() / "go/env"))
    values = dict(re.findall(r"(?m)^(\w+)=(.*)$", text))
    for name in filter(_VARIABLES.fullmatch, values):
        copied.variables[name] = copied.clean(values[name])
    flags = os.environ.get("GOFLAGS") or values.get("GOFLAGS", "")
    # Go makes its modules read only unless told otherwise, and then they are hard to delete.
    copied.variables["GOFLAGS"] = f"-modcacherw {flags}".strip()


def _copy_maven(copied: ManagerSettings) -> None:
    """Copy the mirrors, and the repositories of profiles. Servers and properties stay behind."""
    files: list[Path | str] = [operator_home() / ".m2/settings.xml", "/etc/maven/settings.xml"]
    for folder in os.get_exec_path():
        if os.path.isfile(f"{folder}/mvn"):
            files.append(Path(os.path.realpath(f"{folder}/mvn")).parent / "../conf/settings.xml")
            break
    distinct_files = dict.fromkeys(os.path.realpath(file) for file in files)
    documents = [_read_xml(file) for file in distinct_files]
    sections = []
    for section in ("mirrors", "profiles", "activeProfiles"):
        entries = [
            _maven_element(copied, entry)
            for document in documents
            for entry in document.findall(f"{{*}}{section}/*")
            # Maven's own settings have a mirror that only blocks plain HTTP.
            if entry.findtext("{*}blocked") != "true"
        ]
        if entries:
            sections.append(f"<{section}>{''.join(entries)}</{section}>")
    if sections:
        copied.write(".m2/settings.xml", f"<settings>{''.join(sections)}</settings>\n")


def _maven_element(copied: ManagerSettings, element: Any) -> str:
    """Return an element of Maven's settings as XML, without credentials."""
    from html import escape

    name = element.tag.rpartition("}")[2]
    if name in ("properties", "property"):
        return ""
    children = "".join(_maven_element(copied, child) for child in element)
    return f"<{name}>{children or escape(copied.clean(element.text or ''))}</{name}>"


def _copy_nuget(copied: ManagerSettings) -> None:
    from html import escape

    path = ".nuget/NuGet/NuGet.Config"
    entries = [
        f'<add key="{escape(source.get("key"))}" '
        f'value="{escape(copied.clean(source.get("value")))}"/>'
        for source in _read_xml(operator_home() / path).findall("packageSources/add")
    ]
    if entries:
        sources = f"<packageSources>{''.join(entries)}</packageSources>"
        copied.write(path, f"<configuration>{sources}</configuration>\n")


def _copy_ruby(copied: ManagerSettings) -> None:
    gem = _read_yaml("/etc/gemrc") | _read_yaml(operator_home() / ".gemrc")
    copied.write(".gemrc", _yaml(copied.clean(_only(gem, ":sources :ssl_ca_cert"))))
    bundler = _read_yaml(operator_home() / ".bundle/config")
    mirrors = {key: value for key, value in bundler.items() if _VARIABLES.fullmatch(key)}
    # The key of a mirror holds the address that it stands for.
    safe_mirrors = {key: value for key, value in mirrors.items() if "@" not in key}
    copied.write(".bundle/config", _yaml(copied.clean(safe_mirrors)))


def _copy_composer(copied: ManagerSettings) -> None:
    folder = operator_folder("COMPOSER_HOME", _config_folder() / "composer")
    text = read_text(folder / "config.json") or read_text(operator_home() / ".composer/config.json")
    repositories = json.loads(text or "{}").get("repositories")
    if not repositories:
        return
    if isinstance(repositories, list):
        repositories = {
            entry.get("name", str(number)): entry for number, entry in enumerate(repositories)
        }
    values = {"repositories": _only_in_each(repositories, "type url packagist.org")}
    copied.write(".composer/config.json", json.dumps(copied.clean(values)))


def _copy_conda(copied: ManagerSettings) -> None:
    files: list[Path | str] = [
        "/etc/conda/.condarc",
        "/etc/conda/condarc",
        # The installation's own file lies beside its `bin` folder.
        Path(os.environ.get("CONDA_EXE", "/bin/conda")).parent.parent / ".condarc",
        _config_folder() / "conda/.condarc",
        operator_home() / ".conda/.condarc",
        operator_home() / ".condarc",
        operator_home() / ".mambarc",
        os.environ.get("CONDARC", ""),
    ]
    values: dict[str, Any] = {}
    for file in files:
        values |= _only(_read_yaml(file), _CONDA_KEYS)
    copied.write(".condarc", _yaml(copied.clean(values)))


def _copy_default_versions(copied: ManagerSettings) -> None:
    """Copy the files without which a version manager would fall back to another version."""
    corepack = operator_folder("XDG_CACHE_HOME", ".cache") / "node/corepack"
    files = default_version_files() | {
        ".config/uv/.python-version": _config_folder() / "uv/.python-version",
        ".cache/node/corepack/lastKnownGood.json": corepack / "lastKnownGood.json",
    }
    for path, file in files.items():
        text = read_text(file)
        if path.endswith(".toml"):
            # The rest of mise's file, such as `[env]`, may hold secrets.
            tools = tomllib.loads(text).get("tools", {})
            versions = _only_in_each(tools, "version")
            text = _toml({"tools": versions}) if versions else ""
        copied.write(path, text)


_COPIERS = (
    _copy_pip,
    _copy_uv,
    _copy_npm,
    _copy_classic_yarn,
    _copy_yarn,
    _copy_cargo,
    _copy_go,
    _copy_maven,
    _copy_nuget,
    _copy_ruby,
    _copy_composer,
    _copy_conda,
    _copy_default_versions,
)


def _config_folder() -> Path:
    return operator_folder("XDG_CONFIG_HOME", ".config")


def _system_config_folders() -> Iterable[str]:
    return (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)


def _only(table: dict[str, Any], keys: str) -> dict[str, Any]:
    """Return the entries of `table` whose keys are among the words of `keys`."""
    return {key: table[key] for key in keys.split() if key in table}


def _only_in_each(tables: dict[str, Any], keys: str) -> dict[str, Any]:
    """Return `tables` with only `keys` in each. A value that is no table stays as it is."""
    return {
        name: _only(table, keys) if isinstance(table, dict) else table
        for name, table in tables.items()
    }


def _unquoted(value: str) -> str:
    return value.strip("\"'")


def _read_yaml(file: Path | str) -> dict[str, Any]:
    text = read_text(file)
    if not text:
        return {}
    import yaml  # This takes long to import, and few operators have such a file.

    try:
        return dict(yaml.safe_load(text) or {})
    except yaml.YAMLError:
        return {}


def _read_xml(file: Path | str) -> Any:
    from xml.etree import ElementTree

    return ElementTree.fromstring(read_text(file).strip() or "<empty/>")


def _yaml(table: dict[str, Any]) -> str:
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in table.items())


def _toml(table: dict[str, Any]) -> str:
    if not table:
        return ""
    import tomlkit  # As with yaml, few operators need to pay for this import.

    return tomlkit.dumps(table)
