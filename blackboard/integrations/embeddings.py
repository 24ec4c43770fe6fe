"""Small local models that improve recall. They are downloaded from Hugging Face on first use."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ..board import InputError, needs_extra
from ..memory import Retrieval

with needs_extra("embeddings"):
    from sentence_transformers import CrossEncoder, SentenceTransformer

__all__ = ["local_models"]


def local_models(
    embedder: str | None = "sentence-transformers/all-MiniLM-L6-v2",
    reranker: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2",
) -> Retrieval:
    """For `Runtime(retrieval=...)`. Each is a sentence-transformers model's name or folder, or None."""

    def embed(texts: Sequence[str]) -> Any:
        return _load(SentenceTransformer, embedder).encode(list(texts), show_progress_bar=False)

    def rerank(query: str, texts: Sequence[str]) -> Any:
        pairs = [(query, text) for text in texts]
        return _load(CrossEncoder, reranker).predict(pairs, batch_size=8, show_progress_bar=False)

    return Retrieval(
        name=embedder or "default", embed=embed if embedder else None, rerank=rerank if reranker else None
    )


@cache
def _load(kind: Any, name: str) -> Any:
    try:
        return kind(name)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {name}: {error}. Check its name and the network.") from error
