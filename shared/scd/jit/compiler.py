"""numba's compiler, but that `min` and `max` take only numbers, and become instructions.

numba compiles a function of its own for each set of their argument types, which is a quarter of all its work on SCD.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.core.untyped_passes import IRProcessing


def _least(*numbers: Any) -> Any: ...
def _most(*numbers: Any) -> Any: ...


def _picking(pick: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """As in Python, the first argument stands unless a later one beats it."""

    @infer_global(pick)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: tuple[Any, ...], _: Any) -> Any:
            kinds = tuple(map(types.unliteral, kinds))
            are_numbers = len(kinds) > 1 and all(isinstance(kind, types.Number | types.Boolean) for kind in kinds)
            return self.context.unify_types(*kinds)(*kinds) if are_numbers else None

    @lower_builtin(pick, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def build(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
        kind = signature.return_type
        best, *others = (context.cast(builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        for other in others:
            best = builder.select(
                context.get_function(beats, types.boolean(kind, kind))(builder, (other, best)), other, best
            )
        return best

    return pick


_PICKS = {"min": _picking(_least, operator.lt), "max": _picking(_most, operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _Substitution(FunctionPass):  # type: ignore[misc]
    _name = "scd_min_and_max"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if isinstance(found := assignment.value, ir.Global) and (found.value is min or found.value is max):
                    found.value, found.name = _PICKS[found.value.__name__], f"scd_{found.name}"
        return True


class Compiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_Substitution, IRProcessing)
        pipeline.finalize()
        return [pipeline]
