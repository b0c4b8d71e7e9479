"""The parser beside protobuf's own text_format."""

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from hypothesis import given, settings
from hypothesis import strategies as st

from flatbuf.errors import InputError
from flatbuf.recipe.parsing import fields
from flatbuf.recipe.parsing.fields import Many, Message
from flatbuf.recipe.parsing.syntax import parse
from flatbuf.recipe.problems import Problems

PROTO = """
name: "tree.proto"
message_type {
  name: "Tree"
  field { name: "whole" number: 1 type: TYPE_INT64 label: LABEL_REPEATED }
  field { name: "real" number: 2 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "text" number: 3 type: TYPE_BYTES label: LABEL_REPEATED }
  field { name: "flag" number: 4 type: TYPE_BOOL label: LABEL_REPEATED }
  field { name: "tree" number: 5 type: TYPE_MESSAGE type_name: "Tree" label: LABEL_REPEATED }
  field { name: "once" number: 6 type: TYPE_INT32 label: LABEL_OPTIONAL }
}
"""
POOL = descriptor_pool.DescriptorPool()
POOL.Add(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
Tree = message_factory.GetMessageClass(POOL.FindMessageTypeByName("Tree"))

SCALARS = {
    "whole": fields.INT64,
    "real": fields.real,
    "text": fields.binary,
    "flag": fields.boolean,
}
KINDS = {name: Many(kind) for name, kind in SCALARS.items()} | {"once": fields.INT32}
KINDS["tree"] = Many(TREE := Message(KINDS))


def ours(text):
    def unfold(node):
        return [list(node.all(name)) for name in SCALARS], list(map(unfold, node.all("tree")))

    problems = Problems("text", text)
    node = fields.check(parse(problems), TREE, "a tree", problems)
    problems.stop_if_any()
    return unfold(node)


def protobufs(text):
    def unfold(tree):
        return [list(getattr(tree, name)) for name in SCALARS], list(map(unfold, tree.tree))

    return unfold(text_format.Parse(text, Tree()))


gaps = st.sampled_from([" ", "  ", "\n", "\t", ' # a "comment" {\n', "\n\n#\n"])
maybe_gaps = st.just("") | gaps
pieces = st.sampled_from(
    [
        *"aZ #{}[],;:é語",
        r"\n",
        r"\t",
        r"\\",
        r"\"",
        r"\'",
        r"\x41",
        r"\xff",
        r"\101",
        r"\377",
        r"\a",
    ]
)
strings = st.builds(
    lambda quote, parts: quote + "".join(parts) + quote, st.sampled_from("\"'"), st.lists(pieces)
)
LITERALS = {
    "whole": st.builds(
        str.format, st.sampled_from(["{}", "{:#x}", "{:#X}"]), st.integers(-(2**63), 2**63 - 1)
    )
    | st.sampled_from(["017", "-017", "0"]),
    "real": st.builds(
        str.format,
        st.sampled_from(["{}", "{:e}", "{:.3E}", "{:.2f}f", "{:.0f}"]),
        st.floats(-(2.0**100), 2.0**100, width=32),
    )
    | st.sampled_from(["inf", "-inf", "Infinity", ".5", "5.", "1e-3f"]),
    "text": st.builds(str.join, maybe_gaps, st.lists(strings, min_size=1, max_size=3)),
    "flag": st.sampled_from(["true", "True", "t", "1", "false", "False", "f", "0"]),
}


@st.composite
def trees(draw, depth=0):
    def gap():
        return draw(maybe_gaps)

    def value(name):
        if name != "tree":
            return draw(LITERALS[name])
        opening, closing = draw(st.sampled_from(["{}", "<>"]))
        return opening + draw(trees(depth + 1)) + closing

    text = gap()
    for name in draw(st.lists(st.sampled_from([*LITERALS, *["tree"] * (depth < 2)]), max_size=4)):
        colon = draw(st.sampled_from(["", ":"])) if name == "tree" else ":"
        text += name + gap() + colon + gap()
        if draw(st.booleans()):
            text += value(name)
        else:
            items = [gap() + value(name) + gap() for _ in range(draw(st.integers(0, 3)))]
            text += f"[{','.join(items)}]"
        text += gap() + draw(st.sampled_from(["", ",", ";"])) + draw(gaps)
    return text


@settings(max_examples=150)
@given(trees())
def test_values_match_protobuf_text_format(text):
    assert ours(text) == protobufs(text)


@pytest.mark.parametrize(
    "text",
    [
        *("whole 1", "whole:", "whole: 1.5", "whole: 1 2", "whole: [1 2]", "whole: [1,", "1"),
        *("whole: 9223372036854775808", 'whole: "1"', "whole { }", "tree: 1", "tree {", "}"),
        *("tree { >", "text: a", 'text: "a', 'text: "a\nb"', "flag: yes", "real: one", "other: 1"),
        *("once: 1 once: 2", "once: [1]", "whole: 1,, whole: 2", "whole:: 1", "tree: [{} {}]"),
    ],
)
def test_refuses_what_protobuf_text_format_refuses(text):
    with pytest.raises(text_format.ParseError):
        protobufs(text)
    with pytest.raises(InputError, match=r"^text:\d+:\d+: "):
        ours(text)
