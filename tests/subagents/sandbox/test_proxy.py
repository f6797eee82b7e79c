"""The proxy lets a command reach the registries and nothing else."""

import base64

import pytest

from tests.support.registry import serve_registry


@pytest.mark.parametrize("curl", ["curl -sS", "curl -sS --proxytunnel"])
async def test_a_listed_host_answers_and_any_other_is_refused_by_name(run, registry, set_env, curl):
    set_env(GOFER_SETUP_HOSTS=registry.host)
    with serve_registry() as other:
        direct = f"curl -sm 0.3 --noproxy '*' {other.url}"
        script = f"{curl} {registry.url}/wanted; {curl} {other.url}; {direct}"
        ran = await run(script, network="registries")

    assert ran.output.count("a package") == 1
    assert [path for path, _headers in registry.requests] == ["/wanted"]
    assert (other.requests, ran.refused_hosts) == ([], [other.host])


async def test_a_listed_name_opens_no_other_port_and_no_other_site(run, registry, set_env):
    set_env(GOFER_SETUP_HOSTS=f"localhost,{registry.host}")
    script = f"curl -s localhost:{registry.server_port}; curl -sH 'Host: other' {registry.url}"
    ran = await run(script, network="registries")

    assert "setup_hosts" in ran.output
    assert [headers["host"] for _path, headers in registry.requests] == [registry.host]


async def test_nonsense_ends_only_its_own_connection(run, registry, set_env):
    set_env(GOFER_SETUP_HOSTS=registry.host)
    port = "${http_proxy##*:}"
    requests = ["junk", "GET / HTTP/1.0", "CONNECT [:x HTTP/1.1", "GET http://a:99999/ HTTP/1.0"]
    sending = "; ".join(rf"printf '{text}\r\n\r\n' >/dev/tcp/127.0.0.1/{port}" for text in requests)
    ran = await run(f"{sending}; curl -sS {registry.url}", network="registries")
    assert ran.output == "a package"


async def test_the_operators_own_proxy_is_used_and_its_password_stays_outside(
    run, registry, set_env, monkeypatch
):
    set_env(GOFER_SETUP_HOSTS="packages.invalid")
    monkeypatch.setenv("http_proxy", f"http://operator:plum@{registry.host}")
    ran = await run("curl -sS http://packages.invalid/a; env", network="registries")

    [(path, headers)] = registry.requests
    assert path == "http://packages.invalid:80/a"
    assert base64.b64decode(headers["proxy-authorization"].split()[1]) == b"operator:plum"
    assert "a package" in ran.output
    assert "plum" not in ran.output
