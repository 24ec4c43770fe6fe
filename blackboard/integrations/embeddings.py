"""Models that improve memory search: small local ones that run on ONNX, or a hosted embedder."""

from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from ..board import InputError, ModelError, needs_extra
from ..memory._policies import Retrieval

__all__ = ["local_models", "openai_embeddings"]

# OpenAI takes 8,192 tokens for a text, and no text has more tokens than bytes.
_MOST_BYTES = 8000
_TEXTS_PER_REQUEST = 32


def local_models(
    embedder: str | None = "sentence-transformers/all-MiniLM-L6-v2",
    reranker: str | None = "cross-encoder/ms-marco-MiniLM-L6-v2",
) -> Retrieval:
    """Search by meaning as well as by words, for `Runtime(retrieval=...)`. It needs the `embeddings` extra.

    A model is downloaded from Hugging Face when it is first used. It must publish an ONNX file, or be a BERT model.
    Any other is run by sentence-transformers, if you install that.

    Args:
        embedder: A sentence-transformers model's name or folder, or None for no embeddings.
        reranker: A cross-encoder's name or folder. It reads the best 30 results of each search, so None is faster.
    """
    with needs_extra("embeddings"):
        from . import _onnx_models  # noqa: F401

    def embed(texts: Sequence[str], *, queries: bool = False) -> Any:
        return _load(embedder, scores=False).embed(texts, queries=queries)

    def rerank(query: str, texts: Sequence[str]) -> Any:
        return _load(reranker, scores=True).rerank(query, texts)

    return Retrieval(
        name=embedder or "default",
        embed=embed if embedder else None,
        embed_query=partial(embed, queries=True),
        rerank=rerank if reranker else None,
    )


def openai_embeddings(model: str = "text-embedding-3-small", *, client: Any = None) -> Retrieval:
    """A hosted embedder, for `Runtime(retrieval=...)`. It is sent each query, and each record up to 8,000 bytes.

    Args:
        model: The embedding model's name.
        client: Your own `openai.OpenAI`, such as one for another server. By default it is made from the environment.
    """
    import openai

    @cache
    def connected() -> Any:
        return client or openai.OpenAI()

    def embed(texts: Sequence[str]) -> list[list[float]]:
        sent = [text.encode()[:_MOST_BYTES].decode(errors="ignore") or " " for text in texts]
        made = []
        try:
            for start in range(0, len(sent), _TEXTS_PER_REQUEST):
                reply = connected().embeddings.create(
                    model=model, input=sent[start : start + _TEXTS_PER_REQUEST]
                )
                made += [one.embedding for one in sorted(reply.data, key=lambda one: one.index)]
        except openai.OpenAIError as error:
            raise ModelError(
                f"The embedder {model} failed: {error}. Check its name, the API key and the network."
            ) from error
        return made

    return Retrieval(name=f"openai:{model}", embed=embed)


@cache
def _load(name: str, *, scores: bool) -> Any:
    from ._onnx_models import Model, Unsupported

    try:
        try:
            return Model(name, scores=scores)
        except Unsupported as error:
            if find_spec("sentence_transformers"):
                return _OnPyTorch(name, scores)
            raise InputError(
                f"Cannot run the model {name} on ONNX: {error}. Choose another, or pip install sentence-transformers."
            ) from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {name}: {error}. Check its name and the network.") from error


class _OnPyTorch:
    def __init__(self, name: str, scores: bool) -> None:
        from sentence_transformers import CrossEncoder, SentenceTransformer

        self._name = name
        self._model = (CrossEncoder if scores else SentenceTransformer)(name)

    def embed(self, texts: Sequence[str], *, queries: bool) -> Any:
        from ._onnx_models import prefix_for

        prefix = prefix_for(self._name, self._model.prompts, queries=queries)
        return self._model.encode(list(texts), prompt=prefix, show_progress_bar=False)

    def rerank(self, query: str, texts: Sequence[str]) -> Any:
        return self._model.predict([(query, text) for text in texts], batch_size=8, show_progress_bar=False)
