from examples.research.demo import story


def test_the_answer_is_styled_by_memory_and_cited_after_a_critique():
    run = story()
    assert run.actions == ["list_documents", "take_note", "take_note", "take_note", "write", "answer"]
    assert run.result.sources == ["caching.md", "indexes.md"]
    assert run.result.text.startswith("- [caching.md]")
    assert "accepted in round 2" in run.explain()
