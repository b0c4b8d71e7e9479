"""Errors that the user can mend. Their text is the whole message: file, place, cause, way out."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or a bad file. The command line prints it and exits with 2."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the closest known word, or "" if none is close."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:200], spellings, n=1)
    return f'Did you mean "{spellings[close[0]]}"?' if close else ""
