"""`ElementwiseKernel`: the user's statement, in a loop over the elements of its arguments."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gputool.hosting.python.cupy import operands
from gputool.hosting.python.cupy.operands import Operand, Passing
from gputool.hosting.python.cupy.places import GENERATED, Origin
from gputool.source.line_marks import line_mark

if TYPE_CHECKING:
    from gputool.hosting.python.cupy.launching import Function

DEFAULT_BLOCK, MAX_GRID = 128, 2**31 - 1


def frame_mark() -> str:
    """For the code around the user's, which counts as a library's."""
    return line_mark(1, GENERATED)


def built(text: str, name: str, options: Sequence[str]) -> "Function":
    from gputool.hosting.python.cupy.compiler import Program
    from gputool.hosting.python.cupy.launching import Function

    return Function(Program(text, options).kernel(name))


class ElementwiseKernel:
    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        *,
        loop_prep: str = "",
        after_loop: str = "",
        options: Sequence[str] = (),
    ) -> None:
        operands.check_name(name)
        self.in_params = operands.parameters_in(in_params, is_const=True)
        self.out_params = operands.parameters_in(out_params, is_const=False)
        self.params = self.in_params + self.out_params
        if any(parameter.name == "i" for parameter in self.params):
            raise ValueError("Can not use 'i' as a parameter name")
        self.nin, self.nout, self.nargs = map(len, (self.in_params, self.out_params, self.params))
        self.operation, self.preamble, self.reduce_dims = operation, preamble, reduce_dims
        self.name = self.__name__ = name
        self.no_return, self.return_tuple = no_return, return_tuple
        self._loop_prep, self._after_loop, self._options = loop_prep, after_loop, options
        self._origin = Origin.here()
        self._functions: dict[object, Function] = {}

    def __call__(
        self, *args: Any, size: int = -1, stream: Any = None, block_size: int = DEFAULT_BLOCK
    ) -> Any:
        if len(args) not in (self.nin, self.nargs):
            raise TypeError(
                f"Wrong number of arguments for {self.name!r}. It takes {self.nin}, or "
                f"{self.nargs} with its outputs, and was given {len(args)}."
            )
        arguments = list(map(operands.on_the_device, args))
        shape = self._shape_of(arguments, size)
        types = operands.decided_types(self.in_params, self.out_params, arguments)
        outputs = operands.outputs_for(self.out_params, arguments[self.nin :], types, shape)
        if math.prod(shape):
            hosts = operands.spread(self.params, [*arguments[: self.nin], *outputs], shape)
            self._launch(hosts, types, shape, block_size, stream)
        if self.no_return:
            return None
        return outputs[0] if self.nout == 1 and not self.return_tuple else tuple(outputs)

    def _shape_of(self, arguments: Sequence[Any], size: int) -> tuple[int, ...]:
        shape = operands.broadcast_shape(self.params, arguments)
        if size != -1:
            if shape is not None:
                raise ValueError(
                    "Specified 'size' can be used only if all of the ndarray are 'raw'."
                )
            return (int(size),)
        if shape is None:
            raise ValueError("Loop size is undecided.")
        if len(arguments) == self.nin and any(parameter.raw for parameter in self.out_params):
            raise ValueError("Output array size is Undecided")
        return tuple(shape)

    def _launch(
        self, hosts: list[Any], types: Any, shape: tuple[int, ...], block: int, stream: Any
    ) -> None:
        from gputool.hosting.python.arrays.launching import Geometry

        looped = [
            place
            for place, parameter in enumerate(self.params)
            if isinstance(hosts[place], np.ndarray) and not parameter.raw
        ]
        count = math.prod(shape)
        if not shape or (self.reduce_dims and all(hosts[i].flags.c_contiguous for i in looped)):
            shape = (count,)
            for place in looped:
                hosts[place] = hosts[place].reshape(count)
        passing = Passing(types)
        for parameter, host in zip(self.params, hosts, strict=True):
            passing.add(parameter, host)
        passing.add_integers(shape)
        if (key := (passing.key, len(shape))) not in self._functions:
            self._functions[key] = built(self._text(passing, len(shape)), self.name, self._options)
        block = min(block, count)
        geometry = Geometry((min(-(-count // block), MAX_GRID),), (block,))
        self._functions[key].run(geometry, passing.values, stream)

    def _text(self, passing: Passing, ndim: int) -> str:
        parts = (self.preamble, self._loop_prep, self.operation, self._after_loop)
        names = (f"{self.name}{part}.cu" for part in ("-preamble", "-prep", "", "-after"))
        marks = list(map(self._origin.mark_for, parts, names))
        preamble, before, operation, after = (
            f"{mark}{part}\n{frame_mark()}" if part else ""
            for mark, part in zip(marks, parts, strict=True)
        )
        every = list(map(Operand, self.params, passing.forms))
        extents = [f"loop_extent{axis}_" for axis in range(ndim)]
        declarations = [declaration for each in every for declaration in each.declarations()]
        declarations += [f"long long {extent}" for extent in extents]
        code = "".join(parts)
        setting_up = (each.setting_up(extents, f"_raw_{each[0].name}" in code) for each in every)
        is_indexed = "_ind" in code or not all(form.is_contiguous for form in passing.forms)
        return "\n".join(
            [
                f"{operands.headers_for(*parts)}{frame_mark()}{passing.typedefs()}{preamble}",
                f'extern "C" __global__ void {self.name}({", ".join(declarations)}) {{',
                *setting_up,
                f"const long long _shape[] = {{{', '.join(extents)}}};" * is_indexed,
                f"CIndexer<{ndim}> _ind(_shape);" * is_indexed,
                # The inner block lets the user's names hide the pointers.
                f"{{ {' '.join(each.raw_binding() for each in every)}",
                f"{before};",
                f"CUPY_FOR(i, {' * '.join(extents)}) {{",
                "_ind.set(i);" * is_indexed,
                f"{marks[2]}{' '.join(each.binding('i', '_ind') for each in every)}",
                f"{operation}; }}",
                f"{after}; }} }}\n",
            ]
        )
