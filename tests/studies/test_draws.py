import pytest
from studies.draws.__main__ import main, shortfalls

import kdps
from tiny import EOS, plain_logprobs, tiny_model
from toy import every_response


def test_the_draws_shortfall_is_their_distance_from_the_true_best_responses(
    model_folder, tokenizer, tmp_path
):
    (tmp_path / "p.txt").write_text("the cat\na hat")
    options = {"max_new_tokens": 2, "k": 10, "large_k": 20, "large_limit": 1}
    main(str(tmp_path / "p.txt"), str(model_folder), tmp_path / "out", **options)
    findings = (tmp_path / "out" / "findings.md").read_text()
    assert ("| 10 | 2 |" in findings, "| 20 | 1 |" in findings, "proven for 2" in findings) == (True,) * 3

    model, prompt = tiny_model(), tokenizer.encode("a hat")
    truth = every_response(
        lambda t: plain_logprobs(model, [*prompt, *t])[-1].tolist(), 2, lambda t: t[-1] == EOS
    )
    (searched,), (sampled,) = (
        kdps.load(tmp_path / "out" / "usual" / name) for name in ("reference", "repeat-1")
    )
    expected = truth[0][0] - sampled["best_logprob"], truth[1][0] - sampled["runner_up_logprob"]
    assert shortfalls(searched, sampled)[10][:2] == pytest.approx(expected, abs=1e-3)
    assert max(expected) > 0.01
