import tomllib

import pytest

from subagents.base.errors import UsageError
from subagents.sandbox.registries import find_registries
from subagents.settings import load_settings

OPERATORS_FILES = {
    ".config/pip/pip.conf": """
[global]
index_url = https://me:hunter2@pip.example/simple
proxy = http://me:hunter2@proxy.example
[install]
extra-index-url =
    https://me:hun/ter2@more.example:8443/simple?key=hunter2
""",
    ".config/uv/uv.toml": """
publish-url = "https://hunter2.example"
[[index]]
name = "corp"
url = "https://hunter2@uv.example/simple"
""",
    ".npmrc": """
registry="https://npm.example/"
@acme:registry=http://localhost:4873
//npm.example/:_authToken=hunter2
""",
    ".yarnrc": 'registry "https://me:hunter2@yarn.example"\n',
    ".yarnrc.yml": """
npmAuthToken: hunter2
npmScopes: {acme: {npmRegistryServer: "https://berry.example", npmAuthToken: hunter2}}
""",
    ".cargo/config.toml": """
[registries.corp]
index = "sparse+https://cargo.example/index/"
token = "hunter2"
""",
    ".config/go/env": "GOPROXY=https://me:hunter2@go.example,https://go2.example|direct\n",
    ".m2/settings.xml": """<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">
<servers><server><id>corp</id><password>hunter2</password></server></servers>
<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://maven.example/all</url></mirror>
</mirrors>
<profiles><profile><id>p</id><properties><key>hunter2</key></properties></profile></profiles>
</settings>""",
    ".nuget/NuGet/NuGet.Config": """<configuration>
<packageSources><add key="corp" value="https://nuget.example/index.json"/></packageSources>
<packageSourceCredentials><corp><add key="Password" value="hunter2"/></corp>
</packageSourceCredentials></configuration>""",
    ".gemrc": ":sources:\n- https://me:hunter2@gems.example/\n",
    ".bundle/config": "BUNDLE_GEMS__EXAMPLE: me:hunter2\n",
    ".config/composer/config.json": """{"config": {"github-oauth": {"github.com": "hunter2"}},
"repositories": [{"type": "composer", "url": "https://php.example", "options": "hunter2"}]}""",
    ".condarc": "channels:\n- https://conda.example/t/hunter2/main\n",
    ".config/mise/config.toml": '[tools]\nnode = "22"\n[env]\nKEY = "hunter2"\n',
}


@pytest.fixture
def user(tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "CARGO_HOME", "PIP_CONFIG_FILE", "UV_CONFIG_FILE", "GOPROXY"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "user"


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def test_the_operators_registries_are_allowed_and_handed_on_without_credentials(user, set_env):
    for name, text in OPERATORS_FILES.items():
        write(user / name, text)
    set_env(UV_INDEX="a=https://me:hunter2@env.example/simple", UV_INDEX_A_PASSWORD="hunter2")

    registries = find_registries(load_settings())

    names = "pip uv npm yarn berry cargo go go2 maven nuget gems php conda env"
    own = {f"{name}.example" for name in names.split()} | {"more.example:8443", "localhost:4873"}
    assert registries.hosts >= own | {"pypi.org", "static.crates.io"}
    assert registries.hosts.isdisjoint({"proxy.example", "github.com", "0.0.0.0"})
    assert "ter2" not in repr(registries)
    files = registries.home_files
    assert "@acme:registry=http://localhost:4873\n" in files[".npmrc"]
    assert tomllib.loads(files[".config/uv/uv.toml"])["index"][0]["name"] == "corp"
    assert tomllib.loads(files[".config/mise/config.toml"]) == {"tools": {"node": "22"}}
    assert registries.variables["GOPROXY"] == "https://go.example,https://go2.example|direct"


@pytest.mark.parametrize("text", ["<[{\0 = ", "[1]", 'source = 1\ntools = 2\nindex = "x"'])
def test_malformed_settings_files_are_passed_over(user, text):
    for name in OPERATORS_FILES:
        write(user / name, text)

    assert "pypi.org" in find_registries(load_settings()).hosts


def test_certificates_and_local_packages_are_shown_but_no_key_or_home(user, workspace, set_env):
    authority = write(user / "corp ca.pem", "-----BEGIN CERTIFICATE-----")
    with_key = write(user / "both.pem", "-----BEGIN PRIVATE" + " KEY-----")
    wheels = write(user / "wheels/a.whl").parent
    index = write(user / "index/simple/a/index.html").parents[1]
    set_env(
        SSL_CERT_FILE=str(authority),
        CURL_CA_BUNDLE=str(with_key),
        PIP_FIND_LINKS=f"{wheels} {user} {workspace}",
        PIP_INDEX_URL=index.as_uri(),
    )

    registries = find_registries(load_settings())

    shown = {path for path in registries.paths if path.is_relative_to(user.parent)}
    assert shown == {authority, wheels, index}
    assert registries.variables["SSL_CERT_FILE"] == str(authority)


def test_setup_hosts_are_taken_as_people_write_them(set_env):
    set_env(GOFER_SETUP_HOSTS="Files.Example.com, https://nexus.corp:8081/repo/, *.cdn.example")

    hosts = find_registries(load_settings()).hosts

    assert hosts >= {"files.example.com", "nexus.corp:8081", "*.cdn.example"}


@pytest.mark.parametrize("host", ["*", "a b", "a.*.b", "a:0", "a:99999", "https://me:hunter2@a.b"])
def test_a_bad_setup_host_is_refused(set_env, host):
    set_env(GOFER_SETUP_HOSTS=host)

    with pytest.raises(UsageError, match=r"GOFER_SETUP_HOSTS .* must be hosts") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("entry", ['"A=B" = "1"', '"" = "1"', r'A = "\u0000"'])
def test_a_variable_that_no_process_can_have_is_refused(tmp_path, entry):
    write(tmp_path / "home/gofer.toml", f"[repos.api]\nenv = {{{entry}}}")

    with pytest.raises(UsageError, match="env that"):
        load_settings()
