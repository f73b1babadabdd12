"""Column names that a text file spells in another letter case."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection


def folded(name: str) -> str:
    """A name without its letter case, padding and Unicode normal form."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def respellings(own: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For each wanted name that is absent, the one column that matches it, if only one does."""
    present, asked = set(own), set(wanted)
    if asked <= present:
        return {}
    columns, names = defaultdict(list), defaultdict(list)
    for name in own:
        columns[folded(name)].append(name)
    for name in asked:
        names[folded(name)].append(name)
    return {
        names[key][0]: columns[key][0]
        for key in names
        if len(names[key]) == len(columns[key]) == 1 and names[key] != columns[key]
    }
