"""The words that both front ends use for what a turn changed."""

from subagents.base.text import count
from subagents.checkouts.cards import ChangeCard


def totals(card: ChangeCard) -> str:
    """Count a card's changes: `3 files, +61 −12`."""
    added = sum(file.added for file in card.files)
    removed = sum(file.removed for file in card.files)
    return f"{count(len(card.files), 'file')}, +{added:,} −{removed:,}"


def whereabouts(card: ChangeCard) -> str:
    """Say where a card's changes are: in place, or on which branch and whether pushed."""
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
