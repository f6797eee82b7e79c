"""Settings that were copied from a web page or a chat."""

import pytest

from subagents.base.errors import UsageError
from subagents.settings import load_settings


def complaint_about(file, text, **flags):
    file.write_text(text)
    with pytest.raises(UsageError) as raised:
        load_settings(**flags)
    return str(raised.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('profile\xa0= "locked"', "U+00A0 (no-break space)"),
        ('\u200bprofile = "locked"', "U+200B (zero width space)"),
        ("warm = tr\u00adue", "U+00AD (soft hyphen)"),
        ("profile = “locked”", "curly quote"),
        ('profile = "locked”', "curly quote"),
        ("profile = 'locked’", "curly quote"),
        ('profile ＝ "locked"', "fullwidth equals sign"),
        ("```toml", "Markdown code fence"),
        ('> profile = "locked"', "Markdown quote"),
        ('`profile = "locked"`', "backticks"),
        ("profile = &quot;locked&quot;", "HTML entity"),
    ],
)
@pytest.mark.parametrize("ending", ["", "\n"])
def test_what_was_pasted_into_gofer_toml_is_named(tmp_path, line, cause, ending):
    file = tmp_path / "gofer.toml"

    complaint = complaint_about(file, f"# “Ours”\n{line}{ending}", config=file)

    assert "line 2 has" in complaint and cause in complaint


def test_characters_in_strings_and_comments_are_not_blamed(tmp_path):
    file = tmp_path / "gofer.toml"

    complaint = complaint_about(file, 'summary_prompt = "It’s" short # “so”', config=file)

    assert 'Write key = "value"' in complaint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```\nGOFER_PROFILE=locked\n```", "line 1 has a Markdown code fence"),
        ("\nGOFER_PROFILE\u200b=locked", "line 2 has the character U+200B"),
        ("GOFER_PROFILE=“locked”", "is in curly quotes"),
        ("GOFER_DENY=bash(git\xa0push)", "no-break space"),
    ],
)
def test_what_was_pasted_into_a_dotenv_is_named(workspace, text, cause):
    assert cause in complaint_about(workspace / ".env", text)


@pytest.mark.parametrize(
    "text",
    [
        'deny = ["bash(git\xa0push)"]',
        'deny = ["read_file(secrets\u200b)"]',
        '[repos.api]\ntest = "make\xa0test"',
    ],
)
def test_a_value_with_an_invisible_character_is_refused(tmp_path, text):
    file = tmp_path / "gofer.toml"

    assert "it is invisible" in complaint_about(file, text, config=file)


def test_prose_and_paths_that_exist_may_have_any_character(tmp_path):
    folder = tmp_path / "my\xa0code"
    folder.mkdir()

    settings = load_settings(workspace=str(folder), summary_prompt="«\xa0Bref\xa0»")

    assert (settings.workspace, settings.summary_prompt) == (folder, "«\xa0Bref\xa0»")


def test_a_joiner_inside_an_emoji_is_meant(tmp_path):
    file = tmp_path / "gofer.toml"
    file.write_text('[repos.api]\ntest = "echo 👩\u200d💻"')

    assert load_settings(config=file).repos["api"].test == "echo 👩\u200d💻"


def test_lines_that_end_in_cr_alone_are_named(tmp_path):
    file = tmp_path / "gofer.toml"

    assert "CR alone" in complaint_about(file, 'warm = true\rprofile = "locked"\r', config=file)
