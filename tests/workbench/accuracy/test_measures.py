import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from workbench.accuracy.classifier import find_classifier, labelled_classifier
from workbench.accuracy.measures import Share, places, reaches
from workbench.accuracy.scoring import Score
from workbench.support.errors import InputError


@pytest.mark.parametrize(
    ("hits", "total", "interval"),
    [(81, 263, [0.2553, 0.3662]), (15, 148, [0.0624, 0.1605]), (0, 20, [0, 0.1611])],
)
def test_the_interval_is_that_of_newcombes_1998_examples(hits, total, interval):
    assert Share(hits, total).interval == pytest.approx(interval, abs=5e-5)


def test_a_share_reaches_its_own_percentage_and_no_more():
    assert all(reaches(n / 100, n) and not reaches(n / 100, n + 0.01) for n in range(101))


def test_places_are_those_of_a_stable_sort():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 4, (200, 9)).astype(float), rng.integers(0, 9, 200)
    order = np.argsort(-scores, kind="stable")

    assert (places(scores, labels) == (order == labels[:, None]).argmax(1)).all()


def heads(**shapes):
    graph = GraphBuilder()
    x = graph.input("x", "float32", (1, 7))
    outputs = [graph.tensor(code, "float32", shape) for code, shape in shapes.items()]
    for code, output in zip(shapes, outputs, strict=True):
        graph.op(code, [x], [output])
    return graph.model(outputs).graphs[0]


def test_nan_is_never_right_and_agrees_with_nothing():
    scores = np.full((2, 1, 7), np.nan)
    score = Score(find_classifier(heads(SOFTMAX=(1, 7))), np.array([0, 1]))
    score.add([scores], [scores])

    assert (score.top1.hits, score.top5.hits, score.agreement.hits) == (0, 0, 0)


def test_one_probability_decides_between_two_classes():
    score = Score(labelled_classifier(heads(LOGISTIC=(1, 1))), np.array([0, 1, 1]))
    score.add([np.array([0.2, 0.9, 0.4]).reshape(3, 1, 1)])

    assert (score.top1, score.top5) == (Share(2, 3), None)


def test_labels_are_for_the_softmax_and_a_doubt_is_not_guessed():
    assert labelled_classifier(heads(RELU=(1, 4), SOFTMAX=(1, 7))).position == 1
    assert labelled_classifier(heads(RELU=(1, 4), TANH=(1, 5)), "TANH").classes == 5
    with pytest.raises(InputError, match=r'"RELU", "TANH"\. Choose one with --scores'):
        labelled_classifier(heads(RELU=(1, 4), TANH=(1, 5)))
    with pytest.raises(InputError, match="need an output of class scores"):
        labelled_classifier(heads(RELU=(1, 7)))
