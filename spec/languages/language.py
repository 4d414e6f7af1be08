"""All that generic code may know of a language."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gputool.messages.errors import UsageError
from gputool.source.headers import Dialect
from gputool.spec.conditions import Autotuning
from gputool.spec.dtypes import DType
from gputool.spec.languages.python.imports import LocalModule
from gputool.spec.plan import Memory, Plan, Value

if TYPE_CHECKING:
    from gputool.spec.languages.triton.capture import CapturedKernel
    from gputool.spec.schema import Tolerance

Macros = Mapping[str, Value]
Constants = tuple[tuple[str, Value], ...]
# A tolerance to try on a result that is wrong, and what to say if the result is within it.
Leniency = tuple["Tolerance", str]


@dataclass(frozen=True)
class Described:
    """What `kernel.yaml` says of a variant's source."""

    # Files, or the source's own text.
    files: Sequence[Path | str]
    # That of the last file. For text, that of `kernel.yaml`.
    path: Path
    # The folder of `kernel.yaml`, and those that `include` names.
    home: Path
    folders: Sequence[Path]
    flags: Sequence[str]
    # The text of the parameters and the defines, which may name a header.
    macro_values: Sequence[str]
    # The variant's own entry, and those of its launches too.
    entry: str | None
    entries: Sequence[str]
    has_parameters: bool
    # The function that `define` was given in place of a file.
    captured: "CapturedKernel | None"
    # Makes the error for a key of the variant, from that key and the problem.
    error: Callable[[str, str], UsageError]


@dataclass(frozen=True)
class Source:
    """A variant's source, read so that it needs no other file."""

    text: str
    path: Path
    # The text that version 0.1.0 hashed, where that is another.
    released_text: str | None = None
    # The flags that its compiler still needs, and the folders that this must search itself.
    flags: Sequence[str] = ()
    searched: Sequence[Path] = ()
    imports: tuple[LocalModule, ...] = ()
    # The text that is hashed, where `text` has more that cannot change what it computes.
    hashed_text: str | None = None
    # The configurations that the source lists itself, for a variant with no parameters.
    parameters: Mapping[str, list[Value]] = field(default_factory=dict)
    constraints: Sequence[str] = ()
    autotuning: Autotuning | None = None


@dataclass(frozen=True)
class Language:
    # As `language` in `kernel.yaml`, a `Runtime` and a `Program` have it.
    name: str
    read: Callable[[Described], Source]
    # The value of the macro REAL.
    spell: Callable[[DType], str]
    # A file with no `language` is in the first language that has its ending.
    endings: tuple[str, ...] = ()
    # Where it can keep an argument, besides global memory.
    memories: frozenset[Memory] = frozenset()

    # An entry is a Python function, which the worker calls on a back end's arrays.
    is_function: bool = False
    # Any back end for GPUs builds it, so none of them is advised for it.
    is_portable: bool = False
    has_templates: bool = False
    has_cooperative_launch: bool = False
    has_clusters: bool = False
    has_tensor_maps: bool = False
    # Whether a struct that is passed by value may hold the addresses of arrays.
    has_pointers_in_structs: bool = False
    # Whether a kernel is told the shape and the strides of each array.
    passes_layouts: bool = False
    # Whether vectors and structs are laid out by OpenCL's rules, and not CUDA's.
    has_opencl_layout: bool = False
    # The whole of a program whose entry `canary` sets x[i] = 2 * x[i] + i, with a block for each i.
    canary: Callable[[int], str] | None = None

    # Set for the C family, whose parameters are macros, and which a C program can launch.
    dialect: Dialect | None = None
    # What its compiler defines, for `init`.
    predefined_macros: tuple[str, ...] = ()

    # Where the compiler decides the block and its shared memory: the block's threads.
    block_size: Callable[[Macros], int] | None = None
    # In place of macros: its constants, from the source, all names, and the would-be macros.
    constants: Callable[[str, Mapping[str, Any], Macros], Constants] | None = None
    # Where a build depends on the arguments: a plan's traits. Plans that agree share a build.
    specialisation: Callable[[Plan], frozenset[object]] | None = None
    # The coarser arithmetic that its compiler uses unasked.
    leniencies: Callable[[Plan, "Tolerance"], Iterable[Leniency]] | None = None

    def __str__(self) -> str:
        return self.name

    def has(self, memory: Memory) -> bool:
        return memory is Memory.GLOBAL or memory in self.memories
