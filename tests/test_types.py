import ast

from scripts.typed_dicts import SOURCE, generated


def test_the_generated_typed_dicts_match_the_declarations():
    for path, source in generated().items():
        assert path.read_text("utf-8") == source, "Run `make types`."


def test_at_most_12_anys_in_1000_lines():
    sources = [path.read_text("utf-8") for path in SOURCE.rglob("*.py")]
    names = [
        node.id for source in sources for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)
    ]
    assert 0 < names.count("Any") <= 12 / 1000 * sum(source.count("\n") for source in sources)
