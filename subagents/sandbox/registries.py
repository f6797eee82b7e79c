"""The package registries that `setup` may reach, and the operator's settings for them."""

from dataclasses import dataclass
from pathlib import Path

from subagents.settings import Settings

_PUBLIC_HOSTS = ("pypi.org", "files.pythonhosted.org", "registry.npmjs.org")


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
    return Registries(frozenset({*_PUBLIC_HOSTS, *settings.setup_hosts}), {}, {}, ())


def proxy_variables(port: int) -> dict[str, str]:
    """Return the variables that send every package manager through the proxy on `port`."""
    address = f"http://127.0.0.1:{port}"
    return dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), address)


def offline_variables() -> dict[str, str]:
    """Return the variables that keep package managers to what `setup` has already fetched."""
    return {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true", "npm_config_offline": "true"}
