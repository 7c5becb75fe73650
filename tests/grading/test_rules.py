from kdps.grading.rules import normalized, rule_named


def test_normalized_folds_wording_and_keeps_numbers_apart():
    assert normalized(" Tokyo.") == normalized("tokyo,") == "tokyo"
    assert len({normalized(number) for number in ["3.5", "35", "-35", "3/5"]}) == 4


def test_a_regular_expression_gives_its_key_group_or_no_answer():
    assert list(map(rule_named(r"is (?P<key>\d+)"), ["it is 12.", "none"])) == ["12", None]
