"""PyTorch's tests for contiguity leave guards, although they change no element of any result.

A crop such as `padded[:, :width]` is contiguous only where nothing was padded, so a trace would serve either
those widths or all the others. Here such a test finds gaps unless the tensor has none at other sizes too.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import _prims_common
from torch.utils._sympy.printers import PythonPrinter

CONTIGUITY_TESTS = (
    (torch.Tensor, "contiguous"),
    (_prims_common, "check_contiguous_sizes_strides"),
    (_prims_common, "is_channels_last_contiguous_2d"),
    (_prims_common, "is_channels_last_contiguous_3d"),
)


def in_python(condition: Any, outcome: bool) -> str:
    text: str = PythonPrinter().doprint(condition)
    return text if outcome else f"not ({text})"


def at_other_sizes(node: Any) -> bool | None:
    """The condition's outcome where each free size is next to the traced one."""
    traced = node.shape_env.backed_var_to_val
    try:
        nearby = {each: traced[each] + (1 if traced[each] < 3 else -1) for each in node.expr.free_symbols}
        return bool(node.expr.xreplace(nearby))
    except (ArithmeticError, AssertionError, KeyError, TypeError):
        return None


class StrideTests:
    def __init__(self) -> None:
        self._is_testing = False
        self._answers: dict[Any, tuple[Any, bool]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        def watched(test: Callable[..., Any]) -> Callable[..., Any]:
            def testing(*args: Any, **kwargs: Any) -> Any:
                with mock.patch.object(self, "_is_testing", True):
                    return test(*args, **kwargs)

            return testing

        with ExitStack() as patches:
            for owner, name in CONTIGUITY_TESTS:
                patches.enter_context(mock.patch.object(owner, name, watched(getattr(owner, name))))
            yield

    def answer(self, node: Any) -> bool | None:
        """Says that two strides differ, or gives None to leave the condition to PyTorch."""
        if not self._is_testing or node.pytype is not bool or node.hint is None or not node.expr.free_symbols:
            return None
        relation = getattr(node.expr, "rel_op", "==")  # Several equalities may come as one condition.
        if relation not in ("==", "!=") or node.shape_env._maybe_evaluate_static(node.expr) is not None:
            return None
        if_different = relation == "!="
        if if_different not in (node.hint, at_other_sizes(node)):
            return None
        self._answers[node.expr] = node, if_different
        return if_different

    def add_guards(self, program: torch.export.ExportedProgram) -> None:
        """The importer checks those marked `for_strides` only if the model could tell a copy from a view."""
        modules = [each for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule)]
        stride = torch.ops.aten.sym_stride.int
        reads_strides = any(node.target is stride for each in modules for node in each.graph.nodes)
        guards = [in_python(node.expr, outcome) for node, outcome in self._answers.values()]
        program._guards_code += [each if reads_strides else f"for_strides({each})" for each in guards]
