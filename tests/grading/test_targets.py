import numpy as np
import pandas as pd
import pytest

import kdps
from kdps.errors import PromptError
from kdps.grading.choices import Choice, choices_of
from kdps.grading.targets import choose_reading, open_answers, right_choices
from kdps.options.settings import Settings

WORDS, NUMBERS = ["red", "green", "blue"], ["9", "1", "2"]


@pytest.mark.parametrize(
    ("cell", "right"),
    [
        (" Paris ", {"Paris"}),
        (7.0, {"7", "7.0"}),
        ("7.0", {"7", "7.0"}),
        ("['a', \"it's\"]", {"a", "it's", "['a', \"it's\"]"}),
        (
            pd.DataFrame({"t": [np.array(["a b", "c"])]}).to_csv(index=False, header=False).strip(),
            {"a b", "c", "['a b' 'c']"},
        ),
        (np.array([1, 2]), {"1", "2"}),
        ("seven; 7", {"seven; 7", "seven", "7"}),
        ("[4, 1, 9]", {"[4, 1, 9]"}),
        ("[]", {"[]"}),
        ("|x| + 1", {"|x| + 1"}),
        ("P(A|B)", {"P(A|B)"}),
        ("x = 1; y = 2", {"x = 1; y = 2"}),
        ({"Value": "Oslo", "Aliases": ["Christiania"], "Type": "WikipediaEntity"}, {"Oslo", "Christiania"}),
        ('{"text": ["Oslo"], "answer_start": [4]}', {"Oslo"}),
        ([{"text": "Oslo", "answer_start": 4}, {"text": "in Oslo", "answer_start": 1}], {"Oslo", "in Oslo"}),
        ("6+1=7; so\n#### 7", {"7"}),
    ],
)
def test_a_cell_gives_its_right_answers(cell, right):
    assert set(open_answers(cell)) == right


def test_an_object_without_a_known_field_is_refused_with_its_fields():
    with pytest.raises(PromptError, match="fields city, year"):
        open_answers({"city": "Oslo", "year": 1925})


def reading(cells, choices):
    return choose_reading(((cell, list(map(Choice, choices))) for cell in cells), print)


@pytest.mark.parametrize(
    ("cells", "choices", "expected"),
    [
        (["red", "Blue", "typo"], WORDS, "text"),
        ([1, 2], NUMBERS, "text"),
        ([1, 2], WORDS, "index0"),
        ([2, 0], NUMBERS, "index0"),
        ([1.0, 3.0], WORDS, "index1"),
        (["A", "c"], WORDS, "letter"),
        (["B", "2", "4"], "ABCD", "index1"),
    ],
)
def test_one_reading_serves_the_whole_column(cells, choices, expected):
    assert reading(cells, choices) == expected


def test_two_readings_that_fit_are_refused():
    with pytest.raises(kdps.KdpsError, match="--target-as index0 or --target-as index1"):
        reading([1, 2], ["10", "20", "30"])


def test_a_target_that_is_a_choice_is_not_taken_for_a_list():
    choices = ["[2, 1]", "[1, 2]"]
    assert reading(["[1, 2]"], choices) == "text"
    assert right_choices("[1, 2]", list(map(Choice, choices)), "text") == {1}


def test_a_broken_list_of_choices_is_not_split_at_its_commas():
    with pytest.raises(kdps.KdpsError, match="not a valid list"):
        choices_of(Settings(choices=("c",)), {"c": "[red, green]"})
