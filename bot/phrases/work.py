"""The words that both front ends use for what a turn changed."""

from subagents.base.text import count
from subagents.checkouts.cards import ChangeCard


def totals(card: ChangeCard) -> str:
    added, removed = sum(it.added for it in card.files), sum(it.removed for it in card.files)
    return f"{count(len(card.files), 'file')}, +{added:,} −{removed:,}"


def whereabouts(card: ChangeCard) -> str:
    if not card.branch:
        return "edited in place"
    state = "not pushed" if card.has_unpushed else "pushed" if card.url else "nothing to push"
    return f"{card.branch}{f' from {card.base}' if card.base else ''}, {state}"
