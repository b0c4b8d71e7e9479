"""The two ways in which a kernel declines."""

from flatbuf.errors import InputError


class Unsupported(Exception):
    """No reference arithmetic exists for this case. The text becomes the `unchecked` reason."""


class InvalidOperator(InputError):
    """The operands or options contradict each other, so no runtime could be right."""
