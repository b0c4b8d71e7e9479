import re

from flatbuf.recipe.compiler import compile_text
from flatbuf.recipe.manual import with_current_tables
from flatbuf.recipe.parsing import grammar
from flatbuf.recipe.parsing.fields import Many, Message
from tests.support.needs import ROOT

PAGE = (ROOT / "docs/reference/recipes.md").read_text("utf-8")


def test_the_operator_tables_are_current():
    assert with_current_tables(PAGE) == PAGE, (
        "run python -m flatbuf.recipe.manual docs/reference/recipes.md"
    )


def test_the_examples_compile_without_a_word():
    examples = [compile_text(text) for text in re.findall(r"```recipe\n(.*?)```", PAGE, re.S)]
    assert examples
    assert not [example for example in examples if example.notes or example.warnings]


def test_every_field_is_described():
    def names(kind):
        kind = kind.kind if isinstance(kind, Many) else kind
        for name, inner in kind.fields.items() if isinstance(kind, Message) else ():
            yield name
            yield from names(inner)

    spelt = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    assert set(names(grammar.RECIPE)) <= spelt
