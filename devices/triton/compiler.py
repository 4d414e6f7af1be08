"""Runs the stages of Triton's compiler. `triton.compile` would need its driver and a card."""

import contextlib
import dataclasses
import importlib
import inspect
import json
import math
import operator
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gputool.emulator.architectures import WARP_SIZE, in_three
from gputool.emulator.cache import Cache
from gputool.emulator.toolchain import digest
from gputool.messages.errors import DeviceError
from gputool.spec.languages.triton.versions import import_triton, lacking
from gputool.spec.plan import Launch

# For each argument: its type and what is known of its value, or "constexpr" and its value.
Specialisation = tuple[tuple[str, Any], ...]
# gputool sets these itself.
_NOT_THE_USERS = {"arch", "backend_name", "extern_libs", "ptx_version"}
NULL = np.uint64(0)
_BLACKWELL_PTXAS = "TRITON_PTXAS_BLACKWELL_PATH"


def emulated_ptx_version(capability: int) -> int:
    """Stating one spares Triton asking NVIDIA's assembler."""
    return 80 if capability < 89 else 87


def cluster_of(metadata: Mapping[str, Any]) -> tuple[int, ...]:
    """The blocks that work on one program. Triton 3.4 may spread them along all three axes."""
    return tuple(metadata.get("cluster_dims") or (metadata.get("num_ctas", 1), 1, 1))


@dataclass(frozen=True)
class Target:
    capability: int
    is_emulated: bool = False
    # The major version of CUDA that the card's driver loads, where there is a card.
    driver_major: int | None = None
    # Where to keep PTX. It is only for the emulator, as it keeps no cubin.
    cache: Cache | None = None


@dataclass(frozen=True)
class Compiled:
    name: str
    ptx: str
    shared_bytes: int
    # What Triton made of the options, and what the kernel needs of a launch.
    metadata: Mapping[str, Any]
    # For a card, with the path of the ptxas that made it.
    cubin: bytes = b""
    assembler: str = ""

    def whole_launch(self, launch: Launch) -> Launch:
        """With what the compiler adds: shared memory, specialised warps and a cluster's blocks."""
        cluster = cluster_of(self.metadata)
        grid = tuple(map(operator.mul, in_three(launch.grid), cluster))
        is_clustered = math.prod(cluster) > 1
        return dataclasses.replace(
            launch,
            block=(WARP_SIZE * self.metadata["num_warps"], *launch.block[1:]),
            grid=grid if is_clustered else launch.grid,
            shared_memory=self.shared_bytes,
            cluster=cluster if is_clustered else (),
        )

    def scratch_bytes(self, whole: Launch) -> int:
        """For the tensor maps that it makes."""
        return math.prod(whole.grid) * int(self.metadata.get("global_scratch_size", 0))

    def with_scratch(self, arguments: Sequence[Any], scratch: Any = NULL) -> list[Any]:
        """Pointers follow the kernel's own arguments: to that, and a null one for profiling."""
        return [*arguments, scratch, *[NULL] * self.metadata["parameters"]][
            : self.metadata["parameters"]
        ]


def _call(function: Callable[..., Any], **offered: Any) -> Any:
    """Each version of Triton takes some of these."""
    taken = inspect.signature(function).parameters
    return function(**{name: value for name, value in offered.items() if name in taken})


class Compiler:
    def __init__(self, function: Any, gpu: Any, target: Target) -> None:
        """`gpu` is Triton's own record of the target."""
        self._function, self._gpu, self._target = function, gpu, target
        self._triton = import_triton()
        try:
            self._backend = self._triton.compiler.make_backend(gpu)
            self._nvidia = importlib.import_module("triton.backends.nvidia.compiler")
            self._ir = importlib.import_module("triton._C.libtriton").ir
            self.option_names = vars(self._nvidia.CUDAOptions()).keys() - _NOT_THE_USERS
            inspect.signature(self._triton.compiler.ASTSource).bind(function, {}, constexprs={})
            jit = importlib.import_module("triton.runtime.jit")
            self._binder = jit.create_function_from_signature(
                function.signature, function.params, self._backend
            )
        except (ImportError, AttributeError, TypeError, RuntimeError) as error:
            raise lacking(error) from None

    def specialise(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], Specialisation]:
        """By the code of Triton's own launcher. Also the value of every argument."""
        bound, specialisation, _ = self._binder(**values)
        pairs = zip(specialisation, bound.values(), strict=True)
        return bound, tuple(
            (kind, value if kind == "constexpr" else fact) for (kind, fact), value in pairs
        )

    def compile(self, specialisation: Specialisation, chosen: Mapping[str, Any]) -> Compiled:
        """What Triton's compiler raises about the kernel is passed on."""
        chosen = {"debug": self._function.debug or os.environ.get("TRITON_DEBUG") == "1", **chosen}
        if self._target.is_emulated:
            version = emulated_ptx_version(self._target.capability)
            return self._run_stages(specialisation, chosen | {"ptx_version": version})
        with self._assembler_for_the_driver() as assembler:
            return self._run_stages(specialisation, chosen, assembler)

    @contextlib.contextmanager
    def _assembler_for_the_driver(self) -> Iterator[str]:
        """A driver loads nothing from a later major version of ptxas. Triton brings two."""

        def in_use() -> tuple[str, int]:
            tool = _call(self._nvidia.get_ptxas, arch=self._target.capability)
            return tool.path, int(tool.version.partition(".")[0])

        (path, major), newest = in_use(), self._target.driver_major
        if newest is None or major <= newest:
            yield path
            return
        knobs = self._triton.knobs.nvidia
        with knobs.scope():
            if _BLACKWELL_PTXAS not in os.environ:
                knobs.ptxas_blackwell = knobs.ptxas.path
            path, major = in_use()
            if major > newest:
                raise DeviceError(
                    f"Triton assembles with {path}, of CUDA {major}, and the driver loads only "
                    f"CUDA {newest}. Upgrade the driver, or name an older ptxas in "
                    f"TRITON_PTXAS_PATH and {_BLACKWELL_PTXAS}."
                )
            yield path

    def _source(self, specialisation: Specialisation) -> Any:
        signature, constants, attributes = {}, {}, {}
        for i, (kind, fact) in enumerate(specialisation):
            signature[self._function.params[i].name] = kind
            if kind == "constexpr":
                constants[i,] = fact
            elif fact:
                attributes[i,] = self._backend.parse_attr(fact)
        return self._triton.compiler.ASTSource(self._function, signature, constants, attributes)

    def _run_stages(
        self, specialisation: Specialisation, chosen: dict[str, Any], assembler: str = ""
    ) -> Compiled:
        backend, source = self._backend, self._source(specialisation)
        with warnings.catch_warnings(action="ignore"):
            options = backend.parse_options(chosen)
        stages: dict[str, Any] = {}
        language = getattr(source, "language", None)
        _call(backend.add_stages, stages=stages, options=options, language=language)
        if self._target.is_emulated:
            # libdevice is NVIDIA's. Without it, its functions stay calls, which the emulator has.
            object.__setattr__(options, "extern_libs", ())
            del stages["cubin"]
        context, metadata = self._ir.context(), {"target": self._gpu, **vars(options)}
        self._ir.load_dialects(context)
        backend.load_dialects(context)
        code = _call(
            source.make_ir,
            target=self._gpu,
            options=options,
            codegen_fns=_call(backend.get_codegen_implementation, options=options),
            module_map=backend.get_module_map(),
            context=context,
        )
        outputs: dict[str, Any] = {}

        def lower() -> str:
            lowered = code
            for name, stage in stages.items():
                lowered = outputs[name] = stage(lowered, metadata)
            plain = {
                key: x
                for key, x in metadata.items()
                if isinstance(x, int | str) or key == "cluster_dims"
            }
            return json.dumps([outputs["ptx"], plain])

        if cache := self._target.cache:
            # The first IR has all of the user's code in it, with its lines.
            key = digest(str(code), sorted(vars(options).items()), self._version())
            ptx, kept = json.loads(cache.remembered(f"{key}.triton", lower))
        else:
            ptx, kept = json.loads(lower())
        (parameters,) = re.findall(r"\.entry \S+\(([^)]*)\)", ptx)
        kept["parameters"] = parameters.count(".param ")
        cubin = outputs.get("cubin", b"")
        return Compiled(kept["name"], ptx, kept["shared"], kept, cubin, assembler)

    def _version(self) -> object:
        """Of the compiler, with the variables that change what it makes."""
        library = importlib.import_module("triton._C.libtriton")
        files = [os.stat(module.__file__ or "") for module in (library, self._nvidia)]  # noqa: PTH116
        settings = sorted(library.get_cache_invalidating_env_vars().items())
        settings += sorted(
            item
            for item in os.environ.items()
            if item[0].startswith("TRITON_") and not item[0].endswith(("_DIR", "_HOME"))
        )
        return self._gpu, settings, [(facts.st_size, facts.st_mtime_ns) for facts in files]
