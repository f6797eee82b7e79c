"""Fuzzy matching of mistyped names. RapidFuzz is imported only when it is needed."""

from collections.abc import Iterable


def nearest(
    typed: str, known: Iterable[str], most: int = 1, *, least: int = 0, in_part: bool = False
) -> list[str]:
    """Return up to `most` of the `known` names that resemble `typed`, the best match first.

    A name must be at least `least` percent alike. With `in_part`, matching a part of it counts.
    """
    from rapidfuzz import fuzz, process

    scorer = fuzz.WRatio if in_part else fuzz.ratio
    ranked = process.extract(
        typed, list(known), scorer=scorer, processor=str.casefold, limit=most, score_cutoff=least
    )
    return [name for name, _, _ in ranked]


def count_typos(typed: str, name: str) -> int:
    """Count the letters that were added, left out, changed or swapped in typing `name`."""
    from rapidfuzz.distance import OSA

    return OSA.distance(typed, name)
