"""How long work shows its progress and asks for consent, without printing anything itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

DAY = 86_400


class Watcher:
    """Shows nothing and agrees to nothing. The command line has its own."""

    @contextmanager
    def task(self, description: str, total: int, done: int = 0) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the number of steps made since its last call."""
        yield lambda steps: None

    @contextmanager
    def following(self, description: str, total: int, count: Callable[[], int]) -> Iterator[Callable[[], None]]:
        """For the work of other processes. Yield a function that shows how many steps `count` finds done."""
        shown = count()
        with self.task(description, total, shown) as advance:

            def look() -> None:
                nonlocal shown
                before, shown = shown, count()
                advance(shown - before)

            yield look

    def confirm(self, question: str) -> bool:
        return False

    def consent(self, question: str) -> bool:
        """For what only a person's own answer may allow, and no --yes."""
        return False


def spell_duration(seconds: float) -> str:
    for unit, length in (("days", DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
