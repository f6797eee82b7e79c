import json
import re
import shutil
from dataclasses import fields
from pathlib import Path

from subagents.settings import Settings, load_settings
from subagents.settings.loading import variable_of

PROJECT = Path(__file__).parent.parent


def example(page, language):
    text = (PROJECT / "docs" / page).read_text()
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_every_link_leads_to_a_file():
    broken = [
        (page.name, link)
        for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md"))
        for link in re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", page.read_text())
        if not (page.parent / link).exists()
    ]

    assert broken == []


def test_every_link_to_a_section_finds_its_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
        return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}

    broken = [
        (page.name, link, section)
        for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md"))
        for link, section in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())
        if section not in anchors(page.parent / link if link else page)
    ]

    assert broken == []


def test_the_settings_page_names_every_setting():
    named = set(re.findall(r"`(\w+)`", (PROJECT / "docs/settings.md").read_text()))
    names = [item.name for item in fields(Settings) if "derived" not in item.metadata]

    assert [name for name in names if not {name, variable_of(name)} & named] == []


def test_the_sample_settings_load_without_complaint(workspace, set_env):
    shutil.copy(PROJECT / ".env.example", ".env")
    (workspace / "sample.toml").write_text(example("settings.md", "toml"))
    set_env(GOFER_CONFIG="sample.toml")

    settings = load_settings()

    assert (settings.warnings, list(settings.models)) == ((), ["code_review"])


def test_the_python_example_runs(make_repo):
    make_repo("api")
    printed = []

    exec(example("architecture.md", "python"), {"print": printed.append})

    assert json.loads(json.dumps(printed[0]))["repos"][0]["name"] == "api"
