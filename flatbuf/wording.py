"""Users' words and numbers, fit to stand in a message."""


def printable(text: str, keep: str = "") -> str:
    """Spell out control and format characters, so that they cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text
    )


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shorten(text: str, limit: int) -> str:
    """Printable, and cut in the middle: converters' names differ at both ends."""
    text = printable(text)
    if width(text) <= limit:
        return text
    keep = limit - 3
    while width(short := f"{text[: keep // 2]}...{text[len(text) - (keep + 1) // 2 :]}") > limit:
        keep -= 1
    return short


def quoted(text: str, limit: int = 120) -> str:
    ends = text if len(text) <= 2 * limit else text[:limit] + text[-limit:]
    return f'"{shorten(ends, limit)}"'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
