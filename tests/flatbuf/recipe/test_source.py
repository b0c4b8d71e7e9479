"""Files as people have them give the model of the clean text, or a message with the cause."""

import re

import pytest

from flatbuf.errors import InputError
from flatbuf.recipe import limits
from flatbuf.recipe.compiler import compile_recipe
from flatbuf.tflite.writer import write_model
from tests.support.recipes import ADD, compiled_bytes, refusal, tensors


def numbered(text, form):
    return "".join(form.format(n) + line for n, line in enumerate(text.splitlines(True), 1))


MESSY = {
    "crlf": ADD.replace("\n", "\r\n").encode(),
    "cr": ADD.replace("\n", "\r").encode(),
    **{name: ADD.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "tabs": ADD.replace(" ", "\t").encode(),
    "no-break spaces": ADD.replace(" ", "\xa0").encode(),
    "zero-width spaces": ADD.replace("{", "\u200b{").encode(),
    "curly quotes": re.sub(r'"(.*?)"', r"“\1”", ADD).encode(),
    "german quotes": re.sub(r'"(.*?)"', r"„\1“", ADD).encode(),
    "curly single quotes": re.sub(r'"(.*?)"', r"‘\1’", ADD).encode(),
    **{f"gutter {form!r}": numbered(ADD, form).encode() for form in ("{:6}\t", "{}:", "{:3} | ")},
    "fence": f"Try this, it's short:\n\n```protobuf\n{ADD}```\nDoes it work?".encode(),
    "half a fence": f"{ADD}```\n".encode(),
    "numbered in a fence": f"```\n{numbered(ADD, '{} ')}```".encode(),
    "a web page's copy": (
        "res/Recipes/Add_000/test.recipe\n\n" + numbered(ADD.replace(" ", "\xa0"), "{:4} ")
    ).encode(),
}


@pytest.mark.parametrize("variant", MESSY)
def test_gives_the_bytes_of_the_clean_text(variant, tmp_path):
    path = tmp_path / "mein Rezept é.recipe"
    path.write_bytes(MESSY[variant])
    assert write_model(compile_recipe(path).model) == compiled_bytes(ADD)


def test_strings_keep_their_odd_characters():
    name = "“é”\xa0語 # ```"
    assert tensors(ADD.replace("sum", name))[2].name == name


def test_a_list_of_one_number_a_line_is_no_gutter():
    assert compiled_bytes(ADD.replace("dim: 1 dim: 4", "dim: [\n1,\n4\n]")) == compiled_bytes(ADD)


def test_places_are_those_of_the_file():
    text = "a/test.recipe\n\n" + numbered(ADD.replace('"Add"', '"Ad"'), "{:4} ")
    assert refusal(text).startswith("my.recipe:12:14: ")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (("# café\n" + ADD).encode("cp1252"), ":1:6: the byte 0xE9 is not UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (b"\x1c\0\0\0TFL3", "a compiled model"),
        (b"", "no operands"),
        (f"```\n{ADD}```\n```\n{ADD}```".encode(), "a second Markdown code block"),
        (f"\x1b[32m{ADD}".encode(), "colour code"),
        (ADD.replace("dim: 4", "dim: −4").encode(), "MINUS SIGN"),
        (ADD.replace('"0.0"', '"–1"').encode(), "EN DASH"),
        (f"input: a/b\n{ADD}".encode(), ":1:9: "),
    ],
)
def test_names_the_cause(content, cause, tmp_path):
    (tmp_path / "my.recipe").write_bytes(content)
    with pytest.raises(InputError, match=f"(?s)my.recipe.*{cause}"):
        compile_recipe(tmp_path / "my.recipe")


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "my.recipe").open("wb") as stream:
        stream.truncate(limits.TEXT_BYTES + 1)
    with pytest.raises(InputError, match="64 MiB at most"):
        compile_recipe(tmp_path / "my.recipe")


LISTED = ADD + 'operand { name: "w" type: INT8 shape { dim: [\n2,\n  3\n] } }\n'
NUMBERED = list(enumerate(LISTED.splitlines(), 1))


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{number}\n{line}\n" for number, line in NUMBERED),
        "".join(f"{number}\n" for number, _ in NUMBERED) + LISTED.replace("  3\n", "3\n"),
        "".join(f"{number}) {line}\n" for number, line in NUMBERED),
        "".join(f"{n:3}  {line}\n" for n, line in enumerate(f"```\n{LISTED}```".split("\n"), 1)),
    ],
    ids=["above each line", "above all lines", "with a bracket", "beside a fence"],
)
def test_line_numbers_as_web_pages_copy_them_leave_the_values_alone(text):
    assert compiled_bytes(text) == compiled_bytes(LISTED)


def test_lost_line_breaks_are_named_as_the_cause():
    assert "line breaks lost" in refusal("# A sum. " + ADD.replace("\n", " "))


def test_a_value_that_looks_like_a_line_number_is_never_dropped():
    text = "".join(f"{number}\n{line.strip()}\n" for number, line in NUMBERED)
    assert "expected a field" in refusal(text)
