import contextlib
import random
import re
import tracemalloc

import pytest

from flatbuf.errors import InputError
from flatbuf.recipe.compiler import compile_text
from flatbuf.tflite.reader import read_model
from tests.support.recipes import ADD, EVERYTHING, compiled_bytes, operand, refusal


def relu(source, result):
    return f'operation {{ type: "ReLU" input: "{source}" output: "{result}" }}\n'


def test_an_error_has_place_line_caret_and_way_out():
    assert refusal(ADD.replace("activation", "activaton")) == (
        'my.recipe:14:17: add_options has no field "activaton"\n'
        "   14 |   add_options { activaton: RELU }\n"
        "      |                 ^\n"
        'Did you mean "activation"?'
    )


@pytest.mark.parametrize(
    ("old", "new", "place", "cause", "way_out"),
    [
        ('"Add"', '"Conv2d"', "10:9", 'no operator "Conv2d"', '"Conv2D"'),
        ('input: "right"', 'input: "rihgt"', "12:10", 'no operand "rihgt"', '"right"'),
        ("  type: FLOAT32", "  type: FLOAT23", "4:9", "not FLOAT23", '"FLOAT32"'),
        ("  type: FLOAT32", '  type: "FLOAT32"', "4:9", "not the string", "Remove the quotes"),
        ("  type: FLOAT32", "", "2:1", 'has no "type"', "Add type"),
        ("  type: FLOAT32", "  type: INT8 type: INT8", "4:20", "given twice", "line 4"),
        ('"Add"', "Add", "10:9", "takes a string", '"Add"'),
        ("RELU", "RELU7", "14:29", "not RELU7", '"RELU'),
        ("add_options", "add_option", "14:3", 'no field "add_option"', '"add_options"'),
        ("add_options { activation: RELU }", "activation: RELU", "14:3", "no field", "inside add_"),
        ('  input: "right"\n', "", "10:9", "takes 2 inputs, not 1", "Add the missing"),
        ('  output: "sum"', '  input: "left" output: "sum"', "13:10", "2 inputs, not 3", "Remove"),
        ('  output: "sum"', '  output: "left"', "13:11", "is an input of the graph", "its own"),
        ('"gaussian"', '"gausian"', "6:17", 'no filler "gausian"', '"gaussian"'),
        (' arg: "1.0"', "", "6:17", "takes 2 arguments, not 1", "deviation"),
        ('"1.0"', '"one"', "6:44", '"one" is not a number', "1e-3"),
        ("  shape { dim: 1", "  shape { dim: -1", "5:16", "negative", "shape_signature"),
        ("  shape { dim: 1 dim: 4 }", "  shape: [1, 4]", "5:3", "not take a list", "shape { dim"),
        (
            "  shape { dim: 1 dim: 4 }",
            "  shape { dim: 1, 4 }",
            "5:19",
            "expected a field",
            "[1, 2]",
        ),
        ('"1.0" }', '"1.0"', "2:1", "never closed", 'Add its "}"'),
        ('name: "right"', 'name: "right', "3:9", "not closed", "Add the quote"),
        ('name: "right"', "name:", "3:3", '"name" has no value', "name: value"),
        ('name: "right"', r'name: "C:\data"', "3:9", "C escapes", "backslash"),
        ('"Add"', '"Custom" custom_code: "Erff"', "10:31", "not known", '"Erf"'),
        ('"Add"', '"Custom"', "10:9", "needs its name", "custom_code"),
    ],
)
def test_mistakes_are_placed_and_explained(old, new, place, cause, way_out):
    first, _, _, last = refusal(ADD.replace(old, new, 1)).split("\n")[:4]
    assert first.startswith(f"my.recipe:{place}: ")
    assert cause in first
    assert way_out in last


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (operand("sum"), '"sum" is already defined on line 8'),
        (relu("left", "sum"), '"sum" is already produced by the operation on line 9'),
        (operand("a") + operand("b") + relu("a", "b") + relu("b", "a"), 'cycle: "b" → "a" → "b"'),
        (operand("a") + relu("a", "a"), 'cycle: "a" → "a"'),
        ("signature_def { subgraph_index: 1 }", "there is no graph 1"),
        ("signature_def { inputs { tensor_index: 3 } }", "none of the graph's 3 operands"),
        ('signature_def { inputs { tensor: "lft" } }', 'Did you mean "left"?'),
        ('operation { type: "While" options { body_subgraph_index: 2 } }', "recipe has 1 graph"),
        ('operation { type: "CALL" options { subgraph: 1 } }', "calls graph 1"),
        ("version: 2 new_field: 1", "format version 2; this program reads 1"),
        (operand(rest="make_sparse: true"), "cannot be made sparse"),
        ('attachment { name: "a" } attachment { name: "a" }', "cannot name this attachment"),
        (r'attachment { name: "\377" }', "cannot name this attachment"),
        (operand(shape=[0], rest='filler { tag: "uniform" } quant { fit: 1 }'), "Give it values"),
        ("graph {" * 17, "nested more than 16 deep"),
        (operand(shape=[1] * 65), "65 dimensions"),
        (operand(shape=[100_000, 100_000]), "10,000,000,000 elements"),
        (operand(shape=[2**30], rest='filler { tag: "constant" arg: 1 }'), "The limit is 268,435"),
        (operand("s", "STRING", [2**26], 'filler { tag: "constant" arg: "hello" }'), "The limit"),
        pytest.param("operand {}" * 1_000_001, "1,000,000 blocks at most", id="blocks"),
    ],
)
def test_faults_of_the_whole_recipe(extra, cause):
    assert cause in refusal(ADD + extra)


def test_several_errors_come_in_one_run_in_the_order_of_the_file():
    text = ADD.replace('"Add"', '"Ad"').replace("shape", "shap", 1).replace("1.0", "x")
    message = refusal(text + 'output: "nothing"')
    assert re.findall(r"^my.recipe:(\d+):", message, re.M) == ["1", "6", "10", "18"]


def test_errors_and_warnings_stop_at_twenty():
    message = refusal(ADD + 'output: "nothing"\n' * 1000)
    assert message.count("my.recipe:") == 20
    assert message.endswith("Stopped after 20 errors.")
    cut = operand("w", "INT8", [99], f'filler {{ tag: "explicit" arg: {[1.5] * 99} }}')
    assert len(compile_text(cut).warnings) == 21


def test_a_misspelt_name_is_found_among_thousands():
    text = "".join(operand(f"block_{index}/conv/weights") for index in range(2000))
    assert '"block_1234/conv/weights"?' in refusal(text + 'input: "blok_1234/conv/weights"')


def test_echoed_text_is_harmless_and_short():
    name = "\x1b]0;title\x07\u202e" + "x" * 5000
    message = refusal(operand(name[:20]) + f'{" " * 5000}input: "{name}" input: "{name[:19]}"')
    assert all(line.isprintable() and len(line) < 220 for line in message.split("\n"))
    line, caret = message.split("\n")[1:3]
    assert line[caret.index("^") :].startswith(r'"\x1b]0;')


def test_operations_out_of_order_are_sorted_with_a_warning():
    head = "".join(map(operand, "abcd")) + 'input: "a" output: ["c", "d"]\n'
    listed = head + relu("b", "c") + relu("a", "b") + relu("a", "d")
    assert compiled_bytes(listed) == compiled_bytes(
        head + relu("a", "b") + relu("b", "c") + relu("a", "d")
    )
    assert re.match("recipe:6:1: .* reordered", *compile_text(listed).warnings)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ('\ninput: "left"', "", '"left" never gets a value'),
        ('\noutput: "sum"', "", "has no output"),
        ("add_options", "sub_options", "sub_options is ignored"),
    ],
)
def test_well_formed_but_doubtful_recipes_warn(old, new, warning):
    (given,) = compile_text(ADD.replace(old, new)).warnings
    assert warning in given


TOKEN = r'"(?:\\.|[^"\\])*"|[-\w.]+|\S'
ODD = [*'{}[]<>:,"\\#\0', "-1", "0", "1e99", "nan", "4294967296", '""', '"\\xff"', "9" * 5000]
ODD += ["INT4", "STRING", "BOOL", "UINT64", "FLOAT16", "COMPLEX64", '"uniform"', '"constant"']


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [400, pytest.param(6000, marks=pytest.mark.slow)])
def test_mutated_recipes_give_a_readable_model_or_a_message(count):
    chance = random.Random(count)
    tokens = re.findall(TOKEN, EVERYTHING)
    values = [at + 1 for at, token in enumerate(tokens) if token in ":[,"]
    accepted = 0
    for _ in range(count):
        mutant = list(tokens)
        for _ in range(chance.randint(1, 2)):
            at = chance.choice(values) if chance.random() < 0.7 else chance.randrange(len(tokens))
            mutant[at] = chance.choice(["", chance.choice(ODD), tokens[chance.choice(values)]])
        content = None
        with contextlib.suppress(InputError):
            content = compiled_bytes(" ".join(mutant))
        if content:
            accepted += bool(read_model(content, "mutant").graphs)
    assert count / 20 < accepted < count / 2


MANY_VALUES = ['arg: "1.5"\n' * 40_000, f"arg: {[1.5] * 80_000}", "arg: 1.5, " * 40_000]


@pytest.mark.parametrize("values", MANY_VALUES, ids=["lines", "list", "commas"])
def test_a_huge_shape_is_refused_before_the_values_around_it_are_read(values):
    text = f'operand {{ name: "w" type: FLOAT32 filler {{ tag: "explicit" {values} }} SHAPE }}'
    huge = text.replace("SHAPE", "shape { dim: 2000000000 }")
    tracemalloc.start()
    message = refusal(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "the constants have 2,000,000,000 values" in message
    assert peak < len(text)
    (tensor,) = compile_text(text.replace("SHAPE", "shape { dim: 40000 }")).model.graphs[0].tensors
    assert tensor.data.tolist() == [1.5] * 40_000


@pytest.mark.parametrize(
    ("dims", "cause"),
    [("dim: [100000, 100000]", "10,000,000,000 elements"), ("dim: 1 " * 65, "65 dimensions")],
    ids=["elements", "rank"],
)
def test_a_long_recipe_is_searched_for_huge_shapes_but_not_its_comments_or_strings(dims, cause):
    padding, shape = "#" * 300_000 + "\n", f"shape {{ {dims} }}"
    message = refusal(f'{padding}not parsed\noperand {{ name: "#" {shape} }}')
    assert re.match(f"my.recipe:3:21: this shape has .*{cause}", message)
    assert compile_text(f"{padding}# {shape}\n{ADD}").model
    assert compile_text(f'{padding}description: "{shape}"\n{ADD}').model
