"""From a file as people have it to the text that the parser reads.

What is not recipe is blanked, never cut out, so that lines and columns stay those of the file.
Odd spaces and curly quotes are left to the parser, which knows when it is inside a string.
"""

import re
from itertools import pairwise
from json import detect_encoding
from pathlib import Path

from flatbuf.errors import InputError
from flatbuf.recipe import limits
from flatbuf.recipe.problems import Problems
from flatbuf.wording import printable

_FENCE = re.compile(r"^[ \t]{0,8}(?:```|~~~)[^\n]*", re.MULTILINE)
_PATH_LINE = re.compile(
    r"\s*+(?!\w\w++\s*+:(?!//))((?=[^\n]{0,400}?(?:/|\.recipe\b))[^\s{<\"'#][^\n{<\"'#]*+)\n"
)
_GUTTER = re.compile(r"^[^\S\n]*+[0-9]++(?:[^\S\n]*+[:|│→.)])?", re.MULTILINE)
_UNNUMBERED = re.compile(r"^[^\S\n]*+[^\s0-9]", re.MULTILINE)
_NUMBERS_ABOVE = re.compile(r"(?:\s*+[0-9]++[^\S\n]*+\n)++")
_LONE_NUMBER = re.compile(r"^[0-9]{1,9}[^\S\n]*+$", re.MULTILINE)
_TWO_UNNUMBERED = re.compile(r"^[^\S\n]*+[^\s0-9][^\n]*+\s++[^\s0-9]", re.MULTILINE)
_OTHER_FILES = (
    (rb".{4}TFL3", "a compiled model", "Give it the ending .tflite."),
    (rb".{4}CIR0", "a .circle model", "Use the recipe or the .tflite that it was made from."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to get the file."),
    (rb"(?i)\s*<(!doctype|html)", "a web page", "Download the raw file instead."),
    (rb"\{\\rtf", "a rich text document", "Save it as plain text."),
    (rb"PK\x03\x04|\x1f\x8b", "an archive", "Unpack it first."),
)


def read_text(path: Path) -> str:
    name = printable(str(path))
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror or error}") from error
    _check_size(name, len(content))
    for start, what, way_out in _OTHER_FILES:
        if re.match(start, content[:256], re.DOTALL):
            raise InputError(f"{name}: this is {what}, not a recipe. {way_out}")
    encoding = detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        shown = error.object[error.start : error.start + 200].decode(encoding, "replace")
        Problems(name, before + shown).fatal(
            len(before),
            f"the byte 0x{error.object[error.start]:02X} is not {encoding.upper()} text",
            "Save the recipe with the UTF-8 encoding.",
        )


def cleaned(text: str, source: str) -> str:
    """`text` without a Markdown fence, a path on the first line or line numbers."""
    _check_size(printable(source), len(text))
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = _unfenced(_without_gutter(text), source)
    if heading := _PATH_LINE.match(text):
        text = text[: heading.start(1)] + text[heading.end(1) :]
    return _without_gutter(text)


def _without_gutter(text: str) -> str:
    """Line numbers beside the lines, or as web pages copy them: above all lines, or above each."""
    if not _UNNUMBERED.search(text):
        return _GUTTER.sub(lambda number: " " * len(number[0]), text)
    if not (above := _NUMBERS_ABOVE.match(text)):
        return text
    numbers = (int(number[0]) for number in _LONE_NUMBER.finditer(text))
    # A value alone on its line would break the count.
    if not _TWO_UNNUMBERED.search(text) and all(b == a + 1 for a, b in pairwise(numbers)):
        return _LONE_NUMBER.sub("", text)
    return "\n" * above[0].count("\n") + text[above.end() :]


def _check_size(name: str, size: int) -> None:
    if size > limits.TEXT_BYTES:
        raise InputError(
            f"{name}: a recipe may be {limits.TEXT_BYTES >> 20} MiB at most. Move large constants"
            ' to .npy files: filler { tag: "npy" arg: "weights.npy" }'
        )


def _unfenced(text: str, source: str) -> str:
    if "```" not in text and "~~~" not in text:
        return text
    fences = _FENCE.finditer(text)
    opening, closing, another = (next(fences, None) for _ in range(3))
    if opening is None:
        return text
    if another:
        Problems(source, text).fatal(
            another.start(), "a second Markdown code block", "Keep only the recipe's block."
        )
    if closing is None:  # Half a fence came along with the copy.
        return text[: opening.start()] + text[opening.end() :]
    return "\n" * text.count("\n", 0, opening.end()) + text[opening.end() : closing.start()]
