"""No module of the package imports itself by way of others, even within a function or only for its types."""

import ast
from graphlib import TopologicalSorter


def imports_of(source):
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_there_is_no_import_circle(root):
    imports = {
        ".".join(source.relative_to(distribution).with_suffix("").parts): set(imports_of(source))
        for distribution in root.glob("python/kiln-*")
        for source in distribution.glob("kiln/**/*.py")
        if source.stem != "__init__"
    }
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("kiln._torch.importing") < order.index("kiln._compile")
