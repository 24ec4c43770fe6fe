"""An ONNX graph for a BERT model that is published only as safetensors, so that it too runs without PyTorch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy
import onnx
from safetensors.numpy import load_file


def is_supported(config: Mapping[str, Any]) -> bool:
    positions = config.get("position_embedding_type", "absolute")
    return (config.get("model_type"), config.get("hidden_act"), positions) == ("bert", "gelu", "absolute")


def to_onnx(config: Mapping[str, Any], safetensors: Path, *, scores: bool) -> bytes:
    """It takes one text, without padding. It gives a vector for each token, or with `scores` a classifier's output."""
    graph = _Graph(config, {name.removeprefix("bert."): one for name, one in load_file(safetensors).items()})
    hidden = graph.embeddings()
    for n in range(config["num_hidden_layers"]):
        hidden = graph.layer(f"encoder.layer.{n}", hidden)
    if scores:
        first = graph.node("Gather", hidden, graph.constant(numpy.array(0)), axis=1)
        hidden = graph.linear("classifier", graph.node("Tanh", graph.linear("pooler.dense", first)))
    return graph.serialized(hidden)


class _Graph:
    """Each method adds nodes, and returns the name of what they compute."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Any]) -> None:
        self._config = config
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self._nodes)}"
        self._nodes.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, array: Any) -> str:
        name = f"constant{len(self._constants)}"
        kind = "int64" if array.dtype.kind == "i" else "float32"
        self._constants.append(onnx.numpy_helper.from_array(array.astype(kind), name))
        return name

    def linear(self, name: str, x: str) -> str:
        product = self.node("MatMul", x, self.constant(self._weights[f"{name}.weight"].T))
        return self.node("Add", product, self.constant(self._weights[f"{name}.bias"]))

    def embeddings(self) -> str:
        tables = {"word": "input_ids", "token_type": "token_type_ids", "position": "position_ids"}
        looked_up = (
            self.node("Gather", self.constant(self._weights[f"embeddings.{table}_embeddings.weight"]), ids)
            for table, ids in tables.items()
        )
        return self._normalized("embeddings", *looked_up)

    def layer(self, name: str, x: str) -> str:
        parts = [self.linear(f"{name}.attention.self.{part}", x) for part in ("query", "key", "value")]
        heads = self._config["num_attention_heads"]
        attended = self.node("MultiHeadAttention", *parts, domain="com.microsoft", num_heads=heads)
        output = f"{name}.attention.output"
        x = self._normalized(output, self.linear(f"{output}.dense", attended), x)
        wide = self.node("Gelu", self.linear(f"{name}.intermediate.dense", x), domain="com.microsoft")
        return self._normalized(f"{name}.output", self.linear(f"{name}.output.dense", wide), x)

    def serialized(self, output: str) -> bytes:
        described = onnx.helper.make_tensor_value_info
        kinds = onnx.TensorProto
        names = ("input_ids", "token_type_ids", "position_ids")
        inputs = [described(name, kinds.INT64, [1, "tokens"]) for name in names]
        graph = onnx.helper.make_graph(
            self._nodes, "bert", inputs, [described(output, kinds.FLOAT, None)], self._constants
        )
        operators = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
        return bytes(onnx.helper.make_model(graph, opset_imports=operators, ir_version=8).SerializeToString())

    def _normalized(self, name: str, *summed: str) -> str:
        scale, bias = (
            self.constant(self._weights[f"{name}.LayerNorm.{part}"]) for part in ("weight", "bias")
        )
        epsilon = self._config.get("layer_norm_eps", 1e-12)
        return self.node("LayerNormalization", self.node("Sum", *summed), scale, bias, epsilon=epsilon)
