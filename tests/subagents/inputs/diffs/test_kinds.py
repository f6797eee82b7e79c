import pytest

from subagents.inputs.diffs.kinds import generated_patterns, kind_by_name

PATHS = ["api.py", "myapi.py", "a/api.py", "a/myapi.py", "gen/a.py", "gen/deep/a.py", "a/gen/a.py"]


@pytest.mark.parametrize(
    "pattern",
    ["**/api.py", "gen/*.py", "api.py", "/api.py", "gen/**", "gen/", "gen", "*/a.py", "{a,api}.py"],
)
def test_a_file_is_generated_where_git_says_so(make_repo, pattern):
    attributes = f"{pattern} linguist-generated\n"
    said = make_repo("api", {".gitattributes": attributes}).git(
        "check-attr", "linguist-generated", *PATHS
    )

    hidden = [path for path in PATHS if kind_by_name(path, generated_patterns(attributes))]

    assert hidden == [path for path in PATHS if f"\n{path}: linguist-generated: set" in f"\n{said}"]
