"""Small local models that improve recall. They are downloaded from Hugging Face on first use."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ..board import InputError, needs_extra
from ..memory import Retrieval

with needs_extra("embeddings"):
    import numpy
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer, Truncation

__all__ = ["local_models"]


def local_models(
    embedder: str | None = "Xenova/all-MiniLM-L6-v2",
    reranker: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2",
) -> Retrieval:
    """For `Runtime(retrieval=...)`. Each names a repository that has `onnx/model.onnx` and `tokenizer.json`."""
    return Retrieval(
        name=embedder or "default",
        embed=_Encoder(embedder).embed if embedder else None,
        rerank=_Encoder(reranker).rerank if reranker else None,
    )


class _Encoder:
    def __init__(self, repository: str) -> None:
        self._repository = repository

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            files = [
                hf_hub_download(self._repository, name) for name in ("tokenizer.json", "onnx/model.onnx")
            ]
        except Exception as error:
            raise InputError(
                f"Cannot fetch {self._repository}: {error}. Check its name and the network."
            ) from error
        tokenizer = Tokenizer.from_file(files[0])
        tokenizer.truncation, tokenizer.padding = Truncation(256), Padding()
        return tokenizer.compile(), onnxruntime.InferenceSession(files[1])

    def _run(self, inputs: Sequence[Any]) -> list[tuple[Any, Any]]:
        """Each input's output and attention mask. Inputs of like length share a batch, to waste little padding."""
        tokenizer, session = self._loaded
        order = sorted(range(len(inputs)), key=lambda n: len(str(inputs[n])))
        found: dict[int, tuple[Any, Any]] = {}
        for batch in (order[n : n + 16] for n in range(0, len(order), 16)):
            encoded = tokenizer.encode_batch([inputs[n] for n in batch])
            fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
            feed = {
                i.name: numpy.array([getattr(e, fields[i.name]) for e in encoded], "int64")
                for i in session.get_inputs()
            }
            found |= dict(
                zip(batch, zip(session.run(None, feed)[0], feed["attention_mask"], strict=True), strict=True)
            )
        return [found[n] for n in range(len(inputs))]

    def embed(self, texts: Sequence[str]) -> Any:
        chunks = (self._run(texts[n : n + 512]) for n in range(0, len(texts), 512))
        return numpy.array([tokens[mask > 0].mean(axis=0) for chunk in chunks for tokens, mask in chunk])

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        return [float(logits[0]) for logits, _ in self._run([(query, text) for text in texts])]
