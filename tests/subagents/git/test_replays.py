from subagents.git.replays import commits_to_replay
from tests.support.mirrors import by


async def test_no_bots_commit_is_replayed(make_repo, new_context):
    api = make_repo("api")
    for author in ("Left", "github-actions", "semantic-release", "renovatebot", "Release Bot"):
        api.commit(f"By {author}", {"file": author}, env=by(author))
    [repository] = (await new_context()).scope.repositories

    commits = await commits_to_replay(repository, 5)

    assert [message.strip() for _, _, message in commits] == ["By Left"]
