import pytest

from trimtab.data import ANSWER_LEAD, Message, as_chat, as_plain, join

CHAT = (Message("system", "Be brief."), Message("user", "Hi"))


def test_the_answer_lead_moves_to_the_assistants_turn():
    assert as_chat("Q\n(A) x\n(B) y\nAnswer: (") == (
        [{"role": "user", "content": "Q\n(A) x\n(B) y"}],
        ANSWER_LEAD,
    )
    assert as_chat("Hi") == ([{"role": "user", "content": "Hi"}], "")


def test_messages_stay_messages_or_become_a_transcript():
    assert as_chat(CHAT) == ([message._asdict() for message in CHAT], "")
    assert as_plain(CHAT) == "System: Be brief.\nUser: Hi\nAssistant:"


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [
        ("It was", "good"),
        ("Answer:", "Yes"),
        ("He said", '"no"'),
        ('Say "hi"', "Hi"),
        ("It is", ".5"),
        ("정말", "좋다"),
    ],
)
def test_join_adds_a_missing_space(prompt, completion):
    assert join(prompt, completion) == f"{prompt} {completion}"


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [
        ("", "Hi"),
        ("It was ", "good"),
        ("It was", " good"),
        ("Q:\n", "A"),
        (ANSWER_LEAD, "A"),
        ('He said "', "no"),
        ("Good", ", I think"),
        ("(good", ")"),
        ("It", "'s fine"),
        ("这部电影", "很好"),
        ("どう？", "いいね"),
    ],
)
def test_join_adds_no_space_where_none_belongs(prompt, completion):
    assert join(prompt, completion) == prompt + completion
