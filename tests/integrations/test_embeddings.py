import json

import httpx2 as http
import numpy
import openai
import pytest

from blackboard import InputError, ModelError, Runtime
from blackboard.integrations._onnx_models import prefix_for
from blackboard.integrations.embeddings import local_models, openai_embeddings
from blackboard.memory import Retrieval
from tests.support import OWNER, server


@pytest.mark.filterwarnings("default")
def test_real_models_find_a_record_that_shares_no_word_with_the_query():
    server("DOWNLOADS")
    rt = Runtime(retrieval=local_models())
    for n, text in enumerate(["The invoice is overdue", "My puppy chewed a shoe", "It may rain tomorrow"]):
        rt.memory.observe(text, by=OWNER, source=f"s{n}")
    rt.memory.observe("A dog barked", by=OWNER, source="s", scope="elsewhere")
    assert [record.text for record in rt.memory.search("dog", limit=1)] == ["My puppy chewed a shoe"]


@pytest.mark.filterwarnings("default")
def test_a_graph_built_from_weights_gives_the_vectors_of_the_published_onnx_file():
    server("DOWNLOADS")
    texts = ["The deploy failed on Friday.", "Où est l'hôpital ? " * 10]
    built, published = local_models().embed(texts), local_models("Xenova/all-MiniLM-L6-v2").embed(texts)
    assert numpy.allclose(built, published, atol=1e-4)


def test_a_folder_that_holds_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no config\.json"):
        local_models(str(tmp_path)).embed(["text"])


def hosted(handle):
    client = openai.OpenAI(
        api_key="dummy",
        base_url="http://127.0.0.1:9/v1",
        max_retries=0,
        http_client=http.Client(transport=http.MockTransport(handle)),
    )
    return openai_embeddings("small", client=client)


def test_hosted_embeddings_are_asked_for_in_batches_and_kept_in_order():
    sent = []

    def handle(request):
        sent.append(texts := json.loads(request.content)["input"])
        data = [
            {"object": "embedding", "index": n, "embedding": [len(text), 1.0]} for n, text in enumerate(texts)
        ]
        return http.Response(200, json={"object": "list", "model": "small", "data": data[::-1]})

    made = hosted(handle).embed(["x" * n for n in range(1, 40)] + ["é" * 5000])
    assert [vector[0] for vector in made] == [*range(1, 40), 4000]
    assert list(map(len, sent)) == [32, 8]


def test_a_hosted_embedder_that_refuses_is_named():
    with pytest.raises(ModelError, match="The embedder small failed"):
        hosted(lambda request: http.Response(401, json={})).embed(["text"])


@pytest.mark.filterwarnings("default")
def test_an_e5_model_reads_its_prefixes_before_queries_and_records():
    server("DOWNLOADS")
    e5 = local_models("intfloat/e5-small-v2", None)
    [as_record], [as_query] = e5.embed(["a dog"]), e5.embed_query(["a dog"])
    assert not numpy.allclose(as_record, as_query, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "declared", "prefixes"),
    [
        ("intfloat/e5-small-v2", {}, ("query: ", "passage: ")),
        ("any/model", {"query": "Q: ", "document": "D: "}, ("Q: ", "D: ")),
        ("any/model", {"query": "Q: "}, ("Q: ", "")),
        ("any/base5-model", {}, ("", "")),
    ],
)
def test_a_model_gets_the_prefixes_that_it_declares_or_is_known_for(model, declared, prefixes):
    assert tuple(prefix_for(model, declared, queries=is_query) for is_query in (True, False)) == prefixes


def test_a_query_is_embedded_by_the_function_for_queries():
    seen = []

    def embedder(side):
        return lambda texts: seen.extend((side, text) for text in texts) or [[1.0, 0.0]] * len(texts)

    rt = Runtime(retrieval=Retrieval(name="two", embed=embedder("record"), embed_query=embedder("query")))
    rt.memory.observe("A dog barked", by=OWNER, source="s")
    rt.memory.search("puppy")
    assert seen == [("record", "owner: A dog barked"), ("query", "puppy")]
