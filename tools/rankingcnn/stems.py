"""Names for the files that are written for each photo."""

import re

FURTHER_FACE = re.compile(r"\.face\d+$", re.IGNORECASE)  # `align` adds this to a stem


class Stems:
    """Gives each photo a stem for its outputs that no other has, also where letter case does not count.

    >>> list(map(Stems().take, ["a", "A", "a.2", "a.face2"]))
    ['a', 'A.2', 'a.2.2', 'a.face2.2']
    """

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        stem, key = wanted, wanted.casefold()
        while stem.casefold() in self._repeats or FURTHER_FACE.search(stem):
            self._repeats[key] = self._repeats.get(key, 1) + 1
            stem = f"{wanted}.{self._repeats[key]}"
        self._repeats[stem.casefold()] = 1
        return stem
