"""Finding what a mistyped name was meant to be. RapidFuzz loads only when one is."""

from collections.abc import Iterable


def nearest(
    typed: str, known: Iterable[str], most: int = 1, *, least: int = 0, in_part: bool = False
) -> list[str]:
    """The likeliest first, of those that are at least `least` percent alike."""
    from rapidfuzz import fuzz, process

    scorer = fuzz.WRatio if in_part else fuzz.ratio
    ranked = process.extract(
        typed, list(known), scorer=scorer, processor=str.casefold, limit=most, score_cutoff=least
    )
    return [name for name, _, _ in ranked]


def slips(typed: str, name: str) -> int:
    """How many letters were added, left out, changed or swapped."""
    from rapidfuzz.distance import OSA

    return OSA.distance(typed, name)
