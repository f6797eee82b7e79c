"""The package registries that `setup` may reach, and the operator's settings for them."""

import os
from dataclasses import dataclass
from pathlib import Path

from subagents.sandbox.manager_settings import copy_manager_settings
from subagents.sandbox.shown_paths import ShownPaths, is_system_path
from subagents.settings import Settings
from subagents.settings.checks import parse_setup_host

# A forge or a storage service is no registry, even if some packages download from one.
_PUBLIC_HOSTS = {
    "Python": ("pypi.org", "files.pythonhosted.org", "pypi.python.org"),
    # Native modules are built with the headers from nodejs.org.
    "npm": ("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "nodejs.org"),
    "JSR": ("jsr.io", "npm.jsr.io"),
    "Cargo": ("crates.io", "index.crates.io", "static.crates.io"),
    "Go": ("proxy.golang.org", "sum.golang.org"),
    "Maven": ("repo.maven.apache.org", "repo1.maven.org", "maven.google.com", "dl.google.com"),
    "Gradle": ("plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"),
    "RubyGems": ("rubygems.org", "index.rubygems.org"),
    "Composer": ("packagist.org", "repo.packagist.org"),
    "NuGet": ("api.nuget.org", "globalcdn.nuget.org"),
    "conda": ("conda.anaconda.org", "repo.anaconda.com"),
}
_PROXY_VARIABLES = (
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    # Yarn 2 and later read only these two.
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
)
# Maven 3.9 and Maven 4 each ignore Java's proxy without one of these.
_MAVEN_PROXY_OPTIONS = (
    "-Daether.connector.http.useSystemProperties=true",
    "-Daether.transport.apache.useSystemProperties=true",
)


@dataclass(frozen=True)
class Registries:
    """Where the operator's package managers get their packages. It holds no credential."""

    # Each is `host`, which means ports 80 and 443, or `host:port`. `*.` stands for subdomains.
    hosts: frozenset[str]
    variables: dict[str, str]
    # The text of each settings file that a command's home folder starts with, by relative path.
    home_files: dict[str, str]
    # Certificates and local package folders, which are shown read only.
    paths: tuple[Path, ...]


def find_registries(settings: Settings) -> Registries:
    """Return the public registries, the operator's own, and `setup_hosts`. This blocks."""
    copied = copy_manager_settings()
    hosts = copied.hosts.union(*_PUBLIC_HOSTS.values(), map(parse_setup_host, settings.setup_hosts))
    paths = _local_paths(settings, copied.paths)
    return Registries(frozenset(hosts), copied.variables, copied.home_files, paths)


def proxy_variables(port: int) -> dict[str, str]:
    """Return the variables that send every package manager through the proxy on `port`."""
    java_options = ["-Dhttp.nonProxyHosts=", *_MAVEN_PROXY_OPTIONS]
    for scheme in ("http", "https"):
        java_options += [f"-D{scheme}.proxyHost=127.0.0.1", f"-D{scheme}.proxyPort={port}"]
    return dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | {
        # Even a registry on the operator's own machine is reached only through the proxy.
        "no_proxy": "",
        "NO_PROXY": "",
        "NODE_USE_ENV_PROXY": "1",
        # Every JVM reads this, and it leaves JAVA_TOOL_OPTIONS and MAVEN_OPTS free for other uses.
        "_JAVA_OPTIONS": " ".join(java_options),
    }


def offline_variables() -> dict[str, str]:
    """Return the variables that keep package managers to what `setup` has already fetched."""
    return {
        "UV_OFFLINE": "1",
        "PIP_NO_INDEX": "1",
        "npm_config_offline": "true",
        "pnpm_config_offline": "true",
        "YARN_ENABLE_NETWORK": "0",
        "COREPACK_ENABLE_NETWORK": "0",
        "CARGO_NET_OFFLINE": "true",
        "GOPROXY": "off",
        "MAVEN_ARGS": "--offline",
        "COMPOSER_DISABLE_NETWORK": "1",
        "CONDA_OFFLINE": "true",
        "MAMBA_OFFLINE": "true",
        "MISE_OFFLINE": "1",
    }


def _local_paths(settings: Settings, named: set[str]) -> tuple[Path, ...]:
    """Return those of the files and folders that settings name which are fit to be shown."""
    shown = ShownPaths(settings)
    for written in map(os.path.normpath, named):
        # Of a link in the system's folders, only the target can be missing.
        path = os.path.realpath(written) if _is_always_shown(written) else written
        if _is_always_shown(path):
            continue
        shown.withhold_if_credential(path)
        shown.add(path)
        if os.path.basename(path) == "simple":
            # The pages of a Python index link to files that usually lie beside it.
            shown.add(Path(path).with_name("packages"))
            shown.add(Path(path).with_name("files"))
    return shown.as_tuple()


def _is_always_shown(path: str) -> bool:
    return is_system_path(path) or Path(path).is_relative_to("/etc/ssl/certs")
