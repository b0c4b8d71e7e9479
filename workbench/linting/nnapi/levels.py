"""NNAPI's feature levels. The first five are numbered as the Android API levels they came with."""

from flatbuf.errors import InputError

FIRST_API = 27
_LAST_API = 99
_UPDATES = 1_000_000
"""Levels 6 to 8 came as system updates, and are numbered from here."""

LEVEL_6, LEVEL_7, _LEVEL_8 = (_UPDATES + number for number in (6, 7, 8))
_ANDROID_13 = 33
NEVER = 2 * _UPDATES


def parse_level(number: int) -> int:
    """From an API level or a feature level to NNAPI's own number for it."""
    if number in range(1, 6):
        return FIRST_API + number - 1
    if number in range(6, 9):
        return _UPDATES + number
    if number in range(FIRST_API, _LAST_API + 1) or number in range(LEVEL_6, _UPDATES + 9):
        return number
    raise InputError(
        f"There is no NNAPI level {number!r}. Give an Android API level, {FIRST_API} or later, "
        "or a feature level from 1 to 8."
    )


def feature_level(level: int) -> int:
    """What the delegate goes by. Android 13 and later come with the last feature level."""
    return _LEVEL_8 if _ANDROID_13 <= level <= _LAST_API else level


def level_name(level: int) -> str:
    return f"API {level}" if level < _UPDATES else f"feature level {level - _UPDATES}"
