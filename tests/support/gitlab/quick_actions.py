"""Finding the lines of a note or description that GitLab takes as commands, such as `/close`."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt

_NAMES = """
approve assign assign_reviewer award cc clone close confidential copy_metadata
create_merge_request done draft due duplicate estimate label labels lock merge milestone move
react ready reassign reassign_reviewer rebase relabel relate remove_label reopen request_review
reviewer run_pipeline shrug spend submit_review subscribe tableflip target_branch title todo
unapprove unassign unassign_reviewer unlabel unlock unsubscribe
"""
# A code span is matched too, so that a command inside it is passed over.
_SPAN_OR_COMMAND = re.compile(
    rf"`[\s\S]+?`|^/(?P<name>{'|'.join(_NAMES.split())})(?: (?P<argument>.*))?(?:\s*\n|$)",
    re.IGNORECASE | re.MULTILINE,
)


class QuickAction(NamedTuple):
    who: str
    name: str
    argument: str = ""


def extract(who, text):
    """Return the text without its commands, and the commands.

    Only top-level paragraphs are searched: not code blocks, quotes, lists or blocks of HTML.
    """
    actions = []

    def remove(found):
        if not found["name"]:
            return found[0]
        actions.append(QuickAction(who, found["name"].lower(), found["argument"] or ""))
        return ""

    text = text.replace("\r", "")
    lines = [f"{line}\n" for line in text.split("\n")]
    for token in MarkdownIt().enable("table").parse(text):
        if token.type == "paragraph_open" and token.level == 0:
            start, end = token.map
            paragraph = _SPAN_OR_COMMAND.sub(remove, "".join(lines[start:end]))
            lines[start:end] = [paragraph] + [""] * (end - start - 1)
    return "".join(lines).rstrip(), actions
