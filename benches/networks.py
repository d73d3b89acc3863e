"""ResNet and DINOv2 as an exporter would write them, for onnxruntime to run beside hz-rerank."""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from hz_rerank._calls import Array

Weights = Mapping[str, Array]
MEAN, STD = np.array([0.485, 0.456, 0.406], "f4"), np.array([0.229, 0.224, 0.225], "f4")


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, out: str | None = None, **attributes: Any) -> str:
        """Inputs that are not names become constants."""
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        self.nodes.append(helper.make_node(operator, names, [out or f"value{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def model(self, inputs: Mapping[str, tuple[int, Sequence[int | str]]], outputs: Sequence[str]) -> bytes:
        given = [helper.make_tensor_value_info(name, kind, shape) for name, (kind, shape) in inputs.items()]
        taken = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", given, taken, self.constants)
        return bytes(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9).SerializeToString()
        )


def image_input(height: int | str = "height", width: int | str = "width") -> dict[str, tuple[int, Sequence[int | str]]]:
    return {"image": (TensorProto.FLOAT, [1, 3, height, width])}


def resnet_map(op: Graph, weights: Weights, x: str = "image", stages: int = 3) -> str:
    """From weights that timm or torchvision named."""

    def unit(x: str, convolution: str, norm: str, stride: int) -> str:
        kernel = weights[f"{convolution}.weight"]
        side = kernel.shape[-1]
        x = op("Conv", x, kernel, kernel_shape=[side] * 2, strides=[stride] * 2, pads=[side // 2] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return op("BatchNormalization", x, *(weights[f"{norm}.{part}"] for part in parts))

    x = op("MaxPool", op("Relu", unit(x, "conv1", "bn1", 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, stages + 1):
        for index in range(sum(name.startswith(f"layer{stage}.") and "conv1.w" in name for name in weights)):
            block, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
            strides = [1, stride, 1] if f"{block}.conv3.weight" in weights else [stride, 1]
            y = x
            for step, by in enumerate(strides, 1):
                y = unit(y if step == 1 else op("Relu", y), f"{block}.conv{step}", f"{block}.bn{step}", by)
            if f"{block}.downsample.0.weight" in weights:
                x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = op("Relu", op("Add", x, y))
    return x


def resnet(weights: Weights, stages: int = 3) -> bytes:
    op = Graph()
    return op.model(image_input(), [op("Identity", resnet_map(op, weights, stages=stages), out="map")])


def dinov2(weights: Weights, height: int, width: int) -> bytes:
    """All tokens, for an image of one size."""
    op, places = Graph(), weights["embeddings.position_embeddings"]
    channels, side = places.shape[2], round((places.shape[1] - 1) ** 0.5)

    def both(name: str) -> tuple[Array, Array]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def linear(x: str, name: str) -> str:
        return op("Add", op("MatMul", x, both(name)[0].T), both(name)[1])

    def norm(x: str, name: str) -> str:
        return op("LayerNormalization", x, *both(name), epsilon=1e-6)

    def heads(x: str, name: str, order: list[int]) -> str:
        return op("Transpose", op("Reshape", linear(x, name), [1, -1, channels // 64, 64]), perm=order)

    grid, shape = places[:, 1:].reshape(1, side, side, channels).transpose(0, 3, 1, 2), (height // 14, width // 14)
    resized = grid if shape == (side, side) else op("Resize", grid, "", "", [1, channels, *shape], mode="cubic")
    x = op("Conv", "image", *both("embeddings.patch_embeddings.projection"), kernel_shape=[14, 14], strides=[14, 14])
    x = op("Transpose", op("Reshape", op("Add", x, resized), [1, channels, -1]), perm=[0, 2, 1])
    x = op("Concat", weights["embeddings.cls_token"] + places[:, :1], x, axis=1)
    for layer in takewhile(lambda name: f"{name}.norm1.weight" in weights, map("encoder.layer.{}".format, count())):
        y, name = norm(x, f"{layer}.norm1"), f"{layer}.attention.attention"
        products = op("MatMul", heads(y, f"{name}.query", [0, 2, 1, 3]), heads(y, f"{name}.key", [0, 2, 3, 1]))
        y = op("MatMul", op("Softmax", op("Mul", products, np.float32(0.125))), heads(y, f"{name}.value", [0, 2, 1, 3]))
        y = linear(
            op("Reshape", op("Transpose", y, perm=[0, 2, 1, 3]), [1, -1, channels]), f"{layer}.attention.output.dense"
        )
        x = op("Add", x, op("Mul", y, weights[f"{layer}.layer_scale1.lambda1"]))
        y = linear(op("Gelu", linear(norm(x, f"{layer}.norm2"), f"{layer}.mlp.fc1")), f"{layer}.mlp.fc2")
        x = op("Add", x, op("Mul", y, weights[f"{layer}.layer_scale2.lambda1"]))
    return op.model(image_input(height, width), [op("Identity", norm(x, "layernorm"), out="tokens")])


def session(model: bytes | Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model, options)


def feed(bgr: Array) -> dict[str, Array]:
    return {"image": np.ascontiguousarray(((bgr[..., ::-1].astype("f4") / 255 - MEAN) / STD).transpose(2, 0, 1)[None])}
