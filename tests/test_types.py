import ast
from pathlib import Path

import kdps

SOURCE = Path(kdps.__file__).parent


def test_at_most_12_anys_in_1000_lines():
    sources = [path.read_text("utf-8") for path in SOURCE.rglob("*.py")]
    names = [
        node.id for source in sources for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)
    ]
    assert 0 < names.count("Any") <= 12 / 1000 * sum(source.count("\n") for source in sources)
