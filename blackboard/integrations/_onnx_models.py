"""Load an embedder or a reranker from a folder or from Hugging Face, and run it with onnxruntime."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer, Truncation

from . import _bert

_USUAL_MODULES = {"Transformer", "Pooling", "Normalize"}
# These state their prefixes only on their model cards.
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_MOST_TOKENS = 512


class Unsupported(Exception):
    """The model exists, but cannot be run here. The message says what it lacks."""


def prefix_for(model: str, declared: Mapping[str, str], *, queries: bool) -> str:
    """What the model was trained to find before each text."""
    if not any(declared.values()) and _E5.search(Path(model).name):
        declared = {"query": "query: ", "passage": "passage: "}
    names = ["query"] if queries else ["document", "passage", "corpus"]
    return next(filter(None, map(declared.get, names)), "")


class Model:
    """It reads one text at a time, so a text's result never depends on what else was in the batch."""

    def __init__(self, name: str, *, scores: bool) -> None:
        self._name = name
        if (name.startswith(".") or Path(name).is_absolute()) and not Path(name).is_dir():
            raise FileNotFoundError("there is no such folder")
        if not (config := self._json("config.json")):
            raise FileNotFoundError("it has no config.json")
        if not (tokenizer := self._file("tokenizer.json")):
            raise Unsupported("it has no tokenizer.json")
        self._first_token = not scores and self._pools_by_first_token()
        self._prompts = self._json("config_sentence_transformers.json").get("prompts") or {}
        most = self._json("sentence_bert_config.json").get("max_seq_length") or _MOST_TOKENS
        self._truncation = Truncation(min(most, config.get("max_position_embeddings", most)))
        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        options = onnxruntime.SessionOptions()
        # Otherwise its threads keep the cores busy between calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            self._graph(config, scores), options, providers=["CPUExecutionProvider"]
        )

    def embed(self, texts: Sequence[str], *, queries: bool) -> Any:
        prefix = prefix_for(self._name, self._prompts, queries=queries)
        outputs = (self._run(prefix + text) for text in texts)
        vectors = numpy.array([tokens[0] if self._first_token else tokens.mean(axis=0) for tokens in outputs])
        return vectors / numpy.linalg.norm(vectors, axis=-1, keepdims=True)

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        return [float(self._run((query, text))[0]) for text in texts]

    def _run(self, text: str | tuple[str, str]) -> Any:
        encoded = self._tokenizer.encode(text, padding=None, truncation=self._truncation)
        given = {
            "input_ids": encoded.ids,
            "token_type_ids": encoded.type_ids,
            "attention_mask": encoded.attention_mask,
            "position_ids": range(len(encoded.ids)),
        }
        inputs = {one.name: numpy.array([given[one.name]], "int64") for one in self._session.get_inputs()}
        return self._session.run(None, inputs)[0][0]

    def _graph(self, config: dict[str, Any], scores: bool) -> str | bytes:
        if published := self._file("onnx/model.onnx") or self._file("model.onnx"):
            # A large model keeps its weights in a second file.
            self._file("onnx/model.onnx_data")
            return str(published)
        if _bert.is_supported(config) and (weights := self._file("model.safetensors")):
            try:
                return _bert.to_onnx(config, weights, scores=scores)
            except KeyError as error:
                raise ValueError(
                    f"it is not {'a reranker' if scores else 'an embedder'}: no {error}"
                ) from None
        raise Unsupported("it has no onnx/model.onnx, and is not a BERT model in safetensors")

    def _pools_by_first_token(self) -> bool:
        modules = {module["type"].rpartition(".")[2] for module in self._json("modules.json")}
        pooling = self._json("1_Pooling/config.json")
        modes = {name for name, on in pooling.items() if name.startswith("pooling_mode_") and on}
        mode = pooling.get("pooling_mode") or "+".join(name.split("_")[2] for name in modes) or "mean"
        if modules - _USUAL_MODULES or mode not in ("cls", "mean"):
            raise Unsupported("its vectors are neither its first token's nor the mean of its tokens'")
        return bool(mode == "cls")

    def _json(self, name: str) -> Any:
        if path := self._file(name):
            return json.loads(path.read_text("utf-8"))
        return {}

    def _file(self, name: str) -> Path | None:
        if Path(self._name).is_dir():
            return path if (path := Path(self._name, name)).is_file() else None
        try:
            return Path(hf_hub_download(self._name, name))
        except EntryNotFoundError:
            return None
