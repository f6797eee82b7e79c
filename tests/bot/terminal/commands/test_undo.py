from tests.support.agents import call


def test_it_shows_what_it_would_do_then_does_it_and_fails_for_what_it_left(gofer, model, make_repo):
    api = make_repo("api", {"a": "1", "b": "1"}).write({"a": "mine", "b": "mine"})
    assert "nothing to undo" in gofer("undo", "--json").json["error"]
    model.will(call("bash", command="git -C api checkout ./"), "Clean.")
    assert "gofer undo puts it back" in gofer("--profile", "open", "tidy up").err
    api.write({"b": "edited"})

    preview = gofer("undo")
    assert (preview.code, (api.path / "a").read_text()) == (0, "1")
    assert preview.out.startswith("This would put back 1 file; 1 not put back.")
    ran = gofer("undo", "--yes")

    assert (ran.code, [(api.path / name).read_text() for name in "ab"]) == (1, ["mine", "edited"])
    assert "Left api/b: it has been edited since" in ran.out
    assert "Earlier versions are in" in ran.err
