"""The shape of the package's imports, beyond the layers that import-linter checks."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside of functions and under TYPE_CHECKING count too. A `CycleError` names the modules."""
    graph = grimp.build_graph("kdps", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()
