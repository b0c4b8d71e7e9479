"""MediaPipe's attention operators. No runtime here has them, so geometry is the oracle."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.recipe.ops.custom import flexbuffer
from tests.support import judging
from workbench.synthetic.cases.custom import add_custom

SIZE = {"output_width": 8, "output_height": 4}
CORNERS = np.float32([[0, 0], [8, 0], [8, 4], [0, 4]])
"""Of the crop, in its own pixels."""


def attention():
    graph = GraphBuilder()
    image = graph.input("image", "float32", (1, 40, 30, 2))
    landmarks = graph.input("landmarks", "float32", (1, 4, 3))
    matrix, crop, back = (
        graph.tensor(name, "float32", shape)
        for name, shape in {"matrix": (1, 4, 4), "crop": (1, 4, 8, 2), "back": (1, 4, 2)}.items()
    )
    box = {"left_rotation_idx": 0, "right_rotation_idx": 1, "target_rotation_radians": 0.0}
    box |= {"subset_idxs": (0, 1, 2, 3), "scale_x": 1.0, "scale_y": 1.0, **SIZE}
    corners = graph.constant("corners", CORNERS[None])
    add_custom(graph, "Landmarks2TransformMatrix", [landmarks], [matrix], flexbuffer(box))
    add_custom(graph, "TransformTensorBilinear", [image, matrix], [crop], flexbuffer(SIZE))
    add_custom(graph, "TransformLandmarks", [corners, matrix], [back], b"")
    graph.ops = [replace(op, version=2) for op in graph.ops]
    return graph.model([crop, back])


@pytest.mark.parametrize("angle", [0, 0.4, -2])
def test_the_crop_of_a_turned_rectangle_leads_back_to_that_rectangle(angle):
    def placed(points):
        turned = (points @ [1.5, 2j]) * np.exp(1j * angle) + 9 + 17j
        return np.stack([turned.real, turned.imag], -1)

    # Each pixel holds the position of its own centre, so a crop shows where it looked.
    centres = np.stack(np.meshgrid(np.arange(30), np.arange(40)), -1) + 0.5
    landmarks = np.pad(placed(CORNERS), [(0, 0), (0, 1)])
    inputs = {i: np.float32(x)[None, None] for i, x in enumerate([centres, landmarks])}

    given = judging.tensors(attention(), "ref", inputs)

    looked_at = placed(centres[:4, :8])
    is_inside = ((looked_at >= 0.5) & (looked_at <= (29.5, 39.5))).all(-1, keepdims=True)
    np.testing.assert_allclose(given["back"][0, 0], placed(CORNERS), atol=1e-4)
    np.testing.assert_allclose(given["crop"][0, 0], looked_at * is_inside, atol=1e-4)
