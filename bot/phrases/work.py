"""The words that both front ends use for what a turn changed."""

from subagents.base.text import count
from subagents.checkouts.cards import ChangeCard


def totals(card: ChangeCard) -> str:
    added = sum(it.added for it in card.files)
    removed = sum(it.removed for it in card.files)
    return f"{count(len(card.files), 'file')}, +{added:,} −{removed:,}"


def whereabouts(card: ChangeCard) -> str:
    if not card.branch:
        return "edited in place"
    start = f" from {card.base}" if card.base else ""
    return f"{card.branch}{start}, {_push_state(card)}"


def _push_state(card: ChangeCard) -> str:
    if not card.is_pushed:
        return "not pushed" if card.has_unpushed else "nothing to push"
    if card.has_unpushed:
        return "with changes since its last push"
    return "pushed" if card.url else "pushed, with no pull request yet"
