import pytest

from subagents.base.errors import UsageError
from subagents.settings import load_settings


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def test_each_source_beats_the_next_and_empty_is_unset(workspace, home, set_env):
    (home / "gofer.toml").write_text('model = "toml"')
    assert load_settings().model == "toml"
    (home / ".env").write_text("GOFER_MODEL=home")
    assert load_settings().model == "home"
    (workspace / ".env").write_text("GOFER_MODEL=here")
    set_env(GOFER_MODEL=" ")
    assert load_settings().model == "here"
    set_env(GOFER_MODEL="environment")
    assert load_settings().model == "environment"
    assert load_settings(model="flag").model == "flag"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_as_a_clean_one(workspace, tmp_path, monkeypatch, encoding):
    monkeypatch.delenv("GOFER_WORKSPACE")
    text = (
        'export DISCORD_TOKEN="Bot abc.def"  # from the portal\r\n\r\n'
        "  gofer_profile = Locked \r\nGOFER_GUILD_IDS='1, 2,'\r\nGOFER_WORKSPACE=~\r\n"
    )
    (workspace / ".env").write_bytes(text.encode(encoding))

    settings = load_settings()

    assert (settings.discord_token, settings.profile) == ("abc.def", "locked")
    assert (settings.guild_ids, settings.workspace) == (("1", "2"), tmp_path / "user")


def test_a_repository_cannot_set_anything(make_repo):
    make_repo(".", {".env": "GOFER_PROFILE=open", "gofer.toml": 'profile = "open"'})

    settings = load_settings()

    assert settings.profile == "standard"
    assert "git tracks it" in settings.warnings[0]


def test_a_misspelt_key_names_the_file_the_key_and_the_right_one(workspace, home):
    (workspace / ".env").write_text("GOFER_PROFLE=open\nDISCORD_TOKN=x\nPORT=80\n")
    assert load_settings().warnings == (
        f"Ignoring GOFER_PROFLE in {workspace}/.env. Did you mean GOFER_PROFILE?",
        f"Ignoring DISCORD_TOKN in {workspace}/.env. Did you mean DISCORD_TOKEN?",
    )

    (home / "gofer.toml").write_text('profle = "open"')
    with pytest.raises(UsageError, match=r"gofer.toml .* profle. Did you mean profile\?"):
        load_settings()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("GOFER_PROFILE=wide", "one of open, standard, locked"),
        ("GOFER_GUILD_IDS=my server", "Discord ids"),
        ("GOFER_GIT_TIMEOUT=0", "more than 0"),
        ("GOFER_GIT_TIMEOUT=nan", "a number"),
        ("OPENAI_BASE_URL=localhost:11434", "http://"),
        ("OPENAI_API_KEY=two words", "paste it again"),
        ('\nGOFER_PROFILE="open', "line 2"),
        ("GOFER_CONFIG=/no/such/file", "Cannot read"),
    ],
)
def test_a_wrong_value_names_the_fix(workspace, line, complaint):
    (workspace / ".env").write_text(line)

    with pytest.raises(UsageError, match=complaint):
        load_settings()


def test_secrets_stay_out_of_the_repr(set_env):
    set_env(DISCORD_TOKEN="very-secret")

    assert "very-secret" not in repr(load_settings())


@pytest.mark.parametrize("name", ["deny", "ask", "denied_tools", "subagent_denied_tools"])
def test_guards_from_every_source_add_up(workspace, home, set_env, name):
    variable = f"GOFER_{name.upper()}"
    (home / "gofer.toml").write_text(f'{name} = ["grep"]')
    (home / ".env").write_text(f"{variable}=glob")
    (workspace.parent / ".env").write_text(f"{variable}=task\nGOFER_PROFILE=open")
    (workspace / ".env").write_text(f"{variable}=bash\n{variable}=[radar, grep]\n{variable}=")
    set_env(**{variable: "bisect"})

    settings = load_settings(**{name: ["comment"]})

    expected = ["bash", "bisect", "comment", "glob", "grep", "radar", "task"]
    assert (sorted(getattr(settings, name)), settings.profile) == (expected, "standard")


def test_allow_rules_do_not_add_up(home, set_env):
    (home / "gofer.toml").write_text('allow = ["bash"]')
    set_env(GOFER_ALLOW="bash(ls)")

    assert load_settings().allow == ("bash(ls)",)


def test_a_misspelt_rule_names_its_own_source(home, set_env):
    (home / "gofer.toml").write_text('deny = ["bahs"]')
    set_env(GOFER_DENY="grep")

    with pytest.raises(UsageError, match=r"deny in .*gofer.toml names an unknown tool"):
        load_settings()


@pytest.mark.parametrize(
    "lines",
    [
        "set GOFER_DENY=hunter2",
        '$env:GOFER_DENY = "hunter2"',
        "GOFER_DENY: hunter2",
        "GOFER_DENY+=hunter2",
        "GOFER_MODEL=hunter2 GOFER_DENY=bash",
        "PASSWORD='hunter2\nGOFER_DENY=bash\nOTHER=x'",
        "  read_file(hunter2)\nGOFER_DENY=bash",
        "setx OPENAI_API_KEY hunter2",
    ],
)
def test_a_line_that_cannot_be_read_is_named_and_not_shown(workspace, lines):
    (workspace / ".env").write_text(f"# Settings\n\n{lines}\n")

    with pytest.raises(UsageError, match=r"\.env, line 3: write it as NAME=value") as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_another_programs_env_file_may_have_its_own_syntax(workspace):
    (workspace / ".env").write_text("# Not for GOFER_HOME\nsource ./more\nPORT: 80\n")

    assert load_settings().warnings == ()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('deny = ["read_file(a), read_file(b)"]', "one by one"),
        ('deny = "read_file(a) read_file(b)"', "one by one"),
        ('[models]\ndeny = "bash"', "above every table"),
    ],
)
def test_rules_that_would_do_nothing_are_refused(home, text, complaint):
    (home / "gofer.toml").write_text(text)

    with pytest.raises(UsageError, match=complaint):
        load_settings()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_a_settings_file_in_an_encoding_that_is_not_read_says_so(tmp_path, encoding):
    (tmp_path / "gofer.toml").write_text('profile = "locked"\n', encoding)
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        load_settings(config=tmp_path / "gofer.toml")
