"""`ReductionKernel`. As in CuPy, threads fold strided shares of an axis, and then form a tree."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gputool.hosting.python.cupy import operands
from gputool.hosting.python.cupy.elementwise import built, frame_mark
from gputool.hosting.python.cupy.operands import Operand, Passing
from gputool.hosting.python.cupy.places import Origin

if TYPE_CHECKING:
    from gputool.hosting.python.cupy.launching import Function

BLOCK = 128
# `team_` threads work on each output. `_j` counts the inputs with the reduced axes first.
_BODY = """
__shared__ __align__(16) char _bytes[{block} * sizeof(_type_reduce)];
_type_reduce *const _partial = (_type_reduce *)_bytes;
const unsigned _rank = threadIdx.x % team_;
const ptrdiff_t _i = (ptrdiff_t(blockIdx.x) * {block} + threadIdx.x) / team_;
_type_reduce _s = _type_reduce({identity});
const ptrdiff_t _length = _i < _out_ind.size() ? _in_ind.size() / _out_ind.size() : 0;
for (ptrdiff_t _J = _rank; _J < _length; _J += team_) {{
const ptrdiff_t _j = _J * _out_ind.size() + _i;
_in_ind.set(_j);
{map_mark}{inputs} const _type_reduce _mapped = static_cast<_type_reduce>(
{map_mark}{map});
{frame_mark}{{ _type_reduce a = _s, b = _mapped; _s = (
{reduce}
{frame_mark}); }}
}}
_partial[threadIdx.x] = _s;
for (unsigned _half = team_ / 2; _half; _half /= 2) {{
__syncthreads();
if (_rank < _half) {{ _type_reduce a = _s, b = _partial[threadIdx.x + _half]; _s = (
{reduce}
{frame_mark}); _partial[threadIdx.x] = _s; }}
}}
if (!_rank && _i < _out_ind.size()) {{
_out_ind.set(_i);
{post_mark}{outputs} {{ _type_reduce &a = _s;
{post_mark}{post};
{frame_mark}}} }}
"""


class ReductionKernel:
    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: Any,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: Sequence[str] = (),
    ) -> None:
        operands.check_name(name)
        self.in_params = operands.parameters_in(in_params, is_const=True)
        self.out_params = operands.parameters_in(out_params, is_const=False)
        self.nin, self.nout = len(self.in_params), len(self.out_params)
        self.nargs, self.identity = self.nin + self.nout, "" if identity is None else str(identity)
        self.map_expr, self.reduce_expr, self.post_map_expr = map_expr, reduce_expr, post_map_expr
        self.name = self.__name__ = name
        self.reduce_type = reduce_type or self.out_params[0].ctype
        self.reduce_dims, self.preamble, self.options = reduce_dims, preamble, options
        self._origin = Origin.here()
        self._functions: dict[object, Function] = {}

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        axis: Any = None,
        keepdims: bool = False,
        stream: Any = None,
    ) -> Any:
        if len(args) not in (self.nin, self.nargs) or (out is not None and args[self.nin :]):
            raise TypeError(f"Wrong number of arguments for {self.name}")
        arguments = list(map(operands.on_the_device, args if out is None else (*args, out)))
        if (shape := operands.broadcast_shape(self.in_params, arguments)) is None:
            raise ValueError("Loop size is undecided.")
        axes = range(len(shape))
        reduced = sorted(normalize_axis_tuple(axes if axis is None else axis, len(shape)))
        kept = [each for each in axes if each not in reduced]
        out_shape = tuple(1 if i in reduced else shape[i] for i in (axes if keepdims else kept))
        types = operands.decided_types(self.in_params, self.out_params, arguments)
        outputs = operands.outputs_for(self.out_params, arguments[self.nin :], types, out_shape)
        if math.prod(out_shape):
            if not self.identity and not math.prod(shape):
                raise ValueError(f"zero-size array to {self.name}, which has no identity")
            inputs = operands.spread(self.in_params, arguments, shape)
            results = operands.spread(self.out_params, outputs, out_shape)
            order = [*reduced, *kept]
            self._launch(
                inputs, results, types, order, [shape[i] for i in order], out_shape, stream
            )
        return outputs[0]

    def _launch(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        types: Any,
        order: Sequence[int],
        in_shape: Sequence[int],
        out_shape: Sequence[int],
        stream: Any,
    ) -> None:
        from gputool.hosting.python.arrays.launching import Geometry

        passing = Passing(types)
        for parameter, host in zip(self.in_params, inputs, strict=True):
            is_looped = isinstance(host, np.ndarray) and not parameter.raw
            passing.add(parameter, np.atleast_1d(host.transpose(order)) if is_looped else host)
        for parameter, host in zip(self.out_params, outputs, strict=True):
            passing.add(parameter, host if parameter.raw else np.atleast_1d(host))
        in_shape, out_shape, count = in_shape or [1], out_shape or [1], math.prod(out_shape)
        team = min(1 << max(math.prod(in_shape) // count - 1, 0).bit_length(), BLOCK)
        passing.add_integers([*in_shape, *out_shape])
        if (key := (passing.key, len(in_shape), len(out_shape))) not in self._functions:
            text = self._text(passing, len(in_shape), len(out_shape))
            self._functions[key] = built(text, self.name, self.options)
        passing.values.append(np.int32(team).tobytes())
        geometry = Geometry((-(-count * team // BLOCK),), (BLOCK,))
        self._functions[key].run(geometry, passing.values, stream)

    def _text(self, passing: Passing, in_ndim: int, out_ndim: int) -> str:
        parts = (self.preamble, self.map_expr, self.reduce_expr, self.post_map_expr)
        names = (f"{self.name}-{part}.cu" for part in ("preamble", "map", "reduce", "post"))
        marks = list(map(self._origin.mark_for, parts, names))
        every = list(map(Operand, self.in_params + self.out_params, passing.forms))
        inputs, outputs = every[: self.nin], every[self.nin :]
        in_extents = [f"in_extent{axis}_" for axis in range(in_ndim)]
        out_extents = [f"out_extent{axis}_" for axis in range(out_ndim)]
        declarations = [declaration for each in every for declaration in each.declarations()]
        declarations += [f"long long {extent}" for extent in (*in_extents, *out_extents)]
        body = _BODY.format(
            block=BLOCK,
            identity=self.identity,
            inputs=" ".join(each.binding("_j", "_in_ind", reference="") for each in inputs),
            outputs=" ".join(each.binding("_i", "_out_ind") for each in outputs),
            frame_mark=frame_mark(),
            **{"map_mark": marks[1], "map": self.map_expr, "reduce": marks[2] + self.reduce_expr},
            **{"post_mark": marks[3], "post": self.post_map_expr},
        )
        return "\n".join(
            [
                f"{operands.headers_for(*parts)}{frame_mark()}{passing.typedefs()}",
                f"typedef int IndexT;\n{marks[0]}{self.preamble}",
                f"{frame_mark()}typedef {self.reduce_type} _type_reduce;",
                f'extern "C" __global__ void {self.name}({", ".join(declarations)}, int team_) {{',
                *(each.setting_up(in_extents, False) for each in inputs),
                *(each.setting_up(out_extents, False) for each in outputs),
                f"const long long _in_shape[] = {{{', '.join(in_extents)}}};",
                f"const long long _out_shape[] = {{{', '.join(out_extents)}}};",
                f"CIndexer<{in_ndim}> _in_ind(_in_shape);",
                f"CIndexer<{out_ndim}> _out_ind(_out_shape);",
                f"{{ {' '.join(each.raw_binding() for each in every)}{body}}} }}\n",
            ]
        )
