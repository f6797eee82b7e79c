from pathlib import Path

from bot.terminal.chat.opening import save_patches_and_list_notes
from subagents.conversations.message import Answer
from subagents.core.events import FileProduced, Span

PATCH = FileProduced(Span("chat"), "api.patch", "Changes to api.", b"+new\n")
ANSWER = Answer(status="success", files=(PATCH,), trace_id="abc")


async def test_the_patch_of_a_mirror_is_saved_and_named(new_context, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)

    (note,) = save_patches_and_list_notes(await new_context(), ANSWER)

    assert Path(note.partition("The patch is ")[2]).read_bytes() == b"+new\n"


async def test_a_patch_that_cannot_be_saved_is_shown(new_context, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/patches").write_text("not a folder")

    (note,) = save_patches_and_list_notes(await new_context(), ANSWER)

    assert "Cannot save the patch" in note and note.endswith("+new\n")
