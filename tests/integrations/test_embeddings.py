import pytest

from blackboard import Runtime
from tests.support import OWNER, server


@pytest.mark.filterwarnings("default")
def test_real_models_find_a_record_that_shares_no_word_with_the_query():
    server("DOWNLOADS")
    from blackboard.integrations.embeddings import local_models

    rt = Runtime(retrieval=local_models())
    for n, text in enumerate(["The invoice is overdue", "My puppy chewed a shoe", "It may rain tomorrow"]):
        rt.memory.observe(text, by=OWNER, source=f"s{n}")
    rt.memory.observe("A dog barked", by=OWNER, source="s", scope="elsewhere")
    assert [record.text for record in rt.memory.search("dog", limit=1)] == ["My puppy chewed a shoe"]
