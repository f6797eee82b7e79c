import json

import pytest

from subagents.inputs.diffs.notebooks import cell_hunks

TOKEN = "ghp_" + "a1B2" * 9
DRAFT = {"type": "build", "subject": "change things"}
# Around a package's name and version.
LOCKFILES = {
    "package-lock.json": '"node_modules/a/node_modules/%s": {\n      "version": "%s",\n    },\n',
    "yarn.lock": '"%s@^1.0.0", "x@~1.1":\n  version "%s"\n\n',
    "berry/yarn.lock": '"%s@npm:^1.0.0":\n  version: %s\n\n',
    "pnpm-lock.yaml": "  '%s@%s':\n    resolution: {integrity: sha512-x}\n\n",
    "bun.lock": '    "x": ["%s@%s", "", {}, "sha512-x"],\n',
    "uv.lock": '[[package]]\nname = "%s"\nversion = "%s"\n\n',
    "Pipfile.lock": '"%s": {\n  "hashes": [],\n  "version": "==%s"\n},\n',
    "composer.lock": '{\n  "name": "%s",\n  "version": "%s",\n},\n',
    "go.sum": "%s %s/go.mod h1:abc=\n",
    "Gemfile.lock": "    %s (%s)\n      rack (>= 2.0)\n",
    "gradle.lockfile": "%s:%s=compileClasspath\n",
    "mix.lock": '  "%s": {:hex, :x, "%s", "abc"},\n',
    ".terraform.lock.hcl": 'provider "%s" {\n  version     = "%s"\n}\n',
}


@pytest.fixture
def shown(gofer, model):
    def ask():
        model.will(DRAFT)
        ran = gofer("commit-msg")
        return model.requests[-1].text + ran.err

    return ask


def test_the_model_learns_which_package_moved_in_every_kind_of_lockfile(make_repo, shown):
    def files(version, last):
        return {
            name: form % ("same", "2.0.0")
            + form % (f"pad-{n}", version)
            + form % (f"{last}{n}", "3")
            for n, (name, form) in enumerate(LOCKFILES.items())
        }

    make_repo("api", files("1.2.0", "old")).stage(files("1.3.0", "new"))

    lines = shown().partition("# Packages that the lockfiles change\n")[2].partition("Read ")[0]

    assert sorted(lines.splitlines()) == sorted(
        line
        for n in range(len(LOCKFILES))
        for line in (f"pad-{n} 1.2.0 -> 1.3.0", f"old{n} 3 removed", f"new{n} 3 added")
    )


def notebook(line, picture, **layout):
    plot = {"data": {"image/png": picture * 9000, "application/json": {"source": ["x"]}}}
    cells = [
        {"cell_type": "markdown", "source": "# Sales"},
        {"cell_type": "code", "outputs": [plot], "source": ["import pandas\n", line]},
    ]
    return json.dumps({"cells": cells}, **layout or {"indent": 1})


def test_a_notebook_is_its_cells_at_their_lines_in_the_file(gofer, model, make_repo):
    changed = notebook("plot(mean)", "QUJD")
    make_repo("api", {"sales.ipynb": notebook("-- plot(total)", "WFla")}).stage(
        {"sales.ipynb": changed}
    )
    line = changed.split("\n").index('    "plot(mean)"') + 1
    model.will({"findings": []})

    ran = gofer("review")

    text = model.requests[0].text
    assert text.endswith(f"(code)\n{line - 1}  import pandas\n--- plot(total)\n{line} +plot(mean)")
    assert "QUJD" not in text and "(1 file, +1 −1)" in ran.err


def test_notebooks_that_are_new_deleted_rerun_or_damaged(make_repo, shown):
    old = {name: notebook(f"{name}()", "WFla") for name in ("gone", "rerun", "torn")}
    api = make_repo("api", {f"{name}.ipynb": text for name, text in old.items()})
    (api.path / "gone.ipynb").unlink()
    api.write({"rerun.ipynb": notebook("rerun()", f"{TOKEN} "), "torn.ipynb": "<<<<<<< HEAD"})
    api.write({"new.ipynb": "\ufeff" + notebook("fresh()", "QUJD", separators=(",", ":"))})

    text = shown()

    assert "+fresh()" in text and "-gone()" in text and "QUJD" not in text
    assert "rerun.ipynb (notebook with no change in its cells)" in text
    assert "torn.ipynb (notebook that is damaged or too large)" in text
    assert "seems to add a secret (GitHub token)" in text


def test_half_a_character_in_a_cell_is_replaced():
    assert cell_hunks("", notebook("cut = '\ud83d'", "")).count("cut = '?'") == 1
