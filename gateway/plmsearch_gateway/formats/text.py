"""Users' text, made safe for where it goes."""

_CONTROLS = dict.fromkeys([*range(32), *range(127, 160), 0x2028, 0x2029], " ")


def printable(text: str) -> str:
    """With no tab, line break or terminal escape in it."""
    return text if text.isprintable() else text.translate(_CONTROLS)


def for_spreadsheet(text: str) -> str:
    """An apostrophe keeps it from being read as a formula, or as the start of a quoted cell."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@", '"')) + printable(text)
