import pytest

from subagents.base.errors import GitError
from subagents.git.grep import MAX_LINE_BYTES, GrepHit, count_lines, count_words, grep


@pytest.fixture
def opened(make_repo, new_context):
    async def make(files):
        repo = make_repo("api", files)
        return repo, (await new_context()).scope.repositories[0]

    return make


async def test_the_working_tree_has_new_files_and_a_revision_does_not(opened):
    repo, repository = await opened({"odd:\nname é": "\ufeffhit\r\n", ".env": "hit", "b": b"\0hit"})
    repo.write({"z.txt": "\nhit"}).git("config", "grep.column", "true")

    now, then = await grep(repository, ["hit"]), await grep(await repository.at("main"), ["hit"])

    assert now.hits == (GrepHit("odd:\nname é", 1, "hit"), GrepHit("z.txt", 2, "hit"))
    assert then.hits == now.hits[:1]


async def test_output_is_capped_in_lines_and_in_width(opened):
    _, repository = await opened({"a": "hit" * 200_000 + "\nhit\nhit\n", "b": "hit\n"})

    capped = await grep(repository, ["hit"], limit=2)
    fair = await grep(repository, ["HIT"], ignore_case=True, per_file=1, limit=2)

    assert ([len(hit.text) for hit in capped.hits], capped.truncated) == ([MAX_LINE_BYTES, 3], True)
    assert ([hit.path for hit in fair.hits], fair.truncated) == (["a", "b"], False)


async def test_a_pattern_is_literal_unless_it_is_called_a_regex(opened):
    _, repository = await opened({"src/a": "x.y\nx1y\n", "b": "x2y\n"})

    assert [hit.text for hit in (await grep(repository, ["x.y"])).hits] == ["x.y"]
    found = await grep(repository, ["x[0-9]y"], regex=True, paths=["src"])
    assert [hit.text for hit in found.hits] == ["x1y"]
    with pytest.raises(GitError):
        await grep(repository, ["("], regex=True)


async def test_words_and_lines_are_counted_whatever_a_file_is_called(opened):
    files = {"a\nb": "Retry_Hook retry\n" * 9000, "c": "a.b axb\n", "d": b"\0retry"}
    _, repository = await opened(files)

    for one in (repository, await repository.at("HEAD")):
        counts = await count_words(one, ["retry", "retry_hook", "a.b"])

        assert counts == {"retry": {"a\nb": 18000}, "retry_hook": {"a\nb": 9000}, "a.b": {"c": 1}}
        assert await count_lines(one, list(files)) == {"a\nb": 9000, "c": 1}
