"""This module makes users' text safe to show in a terminal or a log."""

_CONTROLS = dict.fromkeys([*range(32), *range(127, 160), 0x2028, 0x2029], " ")


def printable(text: str) -> str:
    """Return the text with a space in place of each tab, line break and terminal escape."""
    return text if text.isprintable() else text.translate(_CONTROLS)


class Examples:
    """The number of things that a message is about, and the first few of them, which it names."""

    MAX_NAMED = 5

    def __init__(self) -> None:
        self.count = 0
        self.first: list[str] = []

    def add(self, example: str) -> None:
        """Count one more, and keep it if it is among the first."""
        self.count += 1
        if self.count <= self.MAX_NAMED:
            self.first.append(printable(example))

    def listed(self, separator: str = ", ") -> str:
        """Return the first few, followed by the number of the others."""
        other_count = self.count - len(self.first)
        others = [f"and {other_count:,} more"] if other_count else []
        return separator.join(self.first + others)
