from studies.paper.__main__ import main


def test_the_study_draws_all_eight_figures(model_folder, tmp_path):
    (tmp_path / "p.txt").write_text("the cat\na hat\nx\nran in")
    main([str(tmp_path / "p.txt")], str(model_folder), tmp_path / "out", 2, 4, 2, 1, 20)
    assert {f"figure-{number}.png" for number in range(1, 9)} < {
        path.name for path in (tmp_path / "out").iterdir()
    }
    assert "| p | 4 |" in (tmp_path / "out" / "findings.md").read_text()
