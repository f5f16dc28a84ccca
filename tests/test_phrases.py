import pytest
from hypothesis import given
from hypothesis import strategies as st

from countlens import PromptError, phrases, vocabulary
from countlens.config import Phrase
from countlens.counter.loading import choose_model, compact_info

REWORDINGS = {
    "person without a helmet": [
        "people without helmets",
        "Workers with no hard hat.",
        "construction workers not wearing hardhats",
        "people who aren't wearing a safety helmet",
        "how many people are not wearing helmets?",
        "no_helmet",
    ],
    "person wearing a helmet": ["people with helmets", "workers in hard hats", "helmeted people"],
    "person wearing a mask": ["masked people", "people with face masks on", "a person in a mask"],
    "person without a mask": [
        "unmasked people",
        "persons with no mask",
        "people not wearing masks",
    ],
}


@pytest.mark.parametrize(("phrase", "prompt"), [(k, p) for k, v in REWORDINGS.items() for p in v])
def test_rewordings_reach_their_phrase(phrase, prompt):
    assert vocabulary.resolve("compact", compact_info(), prompt).text == phrase
    assert choose_model(prompt) == "compact"


@pytest.mark.parametrize(
    "prompt",
    [
        *("red helmet", "helmet", "dog wearing a mask", "woman without a helmet", "workers"),
        *("person wearing a red helmet", "person holding a helmet", "person wearing a hat"),
        *("person not without a mask", "person wearing a helmet and a mask"),
    ],
)
def test_a_near_miss_is_never_answered_as_its_neighbour(prompt):
    assert choose_model(prompt) == "open"
    with pytest.raises(PromptError, match="it knows 'person"):
        vocabulary.resolve("compact", compact_info(), prompt)


def test_a_phrase_from_one_kind_of_photo_needs_its_model_named(monkeypatch):
    info = compact_info()
    wider = info.replace(vocabulary=(*info.vocabulary, Phrase(text="white king")))
    monkeypatch.setattr("countlens.counter.loading.compact_info", lambda: wider)
    assert [choose_model(text) for text in ("white king", "masked people")] == ["open", "compact"]


@pytest.mark.parametrize("prompt", [None, "person", "People.", " crowd ", "all the people"])
def test_bare_people_mean_crowd(prompt):
    assert choose_model(prompt) == "crowd"


@pytest.mark.parametrize(
    ("text", "noun"),
    [
        *[("big red car", "car"), ("black king", "king"), ("parked car", "car")],
        *[("person riding a bicycle", "person"), ("red parked car near a tree", "car")],
        *[("tall building", "building"), ("office building with a flag", "building")],
        *[
            ("people who walk", "people"),
            ("street light on a pole", "light"),
            ("the walking man in red", "man"),
        ],
    ],
)
def test_head_noun(text, noun):
    assert phrases.head_noun(text) == noun


@given(st.text(max_size=40))
def test_any_text_is_cleaned_once_and_for_all_or_refused(text):
    try:
        cleaned = phrases.clean(text)
    except PromptError:
        assert not any(character.isascii() and character.isalnum() for character in text)
    else:
        assert phrases.meaning(cleaned) == phrases.meaning(text)
        assert phrases.find_words(phrases.head_noun(cleaned), cleaned)
