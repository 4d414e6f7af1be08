"""A file's LLVM IR, from which each kernel is built alone, and only if it is launched."""

import functools
import re
from collections.abc import Iterable, Sequence

from gputool.emulator.cuda.intermediate import FUNCTION, SYMBOL
from gputool.emulator.errors import BadSource
from gputool.emulator.toolchain import Toolchain

# One that a launch or the host may change. Those in shared memory are in address space 3.
_VARIABLE = re.compile(
    r"(?m)^@([\w$]+) = (?!external )(?:internal )?([\w ]*?addrspace\([14]\)) "
    r"(?:externally_initialized constant|(?:externally_initialized )?global) "
)
_INDIRECT_CALL = re.compile(r"\bcall [^@\n]*? %[\w.]+\(")
_NOT_CALLED = re.compile(r"@([\w.$]+)(?![\w.$(])")
_PARAMETER = re.compile(r"%([\w.$]+)(?:, |\)[^)]*$)")


class DeviceCode:
    def __init__(self, ir: str) -> None:
        self._bodies = {found[1]: found[0] for found in FUNCTION.finditer(ir)}
        rest = FUNCTION.sub("", ir)
        self.variables = [found[1] for found in _VARIABLE.finditer(rest)]
        # Otherwise the optimiser would take one kernel's use of a variable for all that there is.
        self._rest = _VARIABLE.sub(r"@\1 = \2 externally_initialized global ", rest)
        self._in_variables = SYMBOL.findall("".join(re.findall(r"(?m)^@.*", rest)))

    @functools.cached_property
    def pointed_to(self) -> list[str]:
        """The functions whose address is taken."""
        named = (name for body in self._bodies.values() for name in _NOT_CALLED.findall(body))
        return [
            name for name in dict.fromkeys((*self._in_variables, *named)) if name in self._bodies
        ]

    def _reached(self, roots: Iterable[str]) -> dict[str, str]:
        reached, left = {}, list(roots)
        while left:
            if (name := left.pop()) not in reached and name in self._bodies:
                reached[name] = self._bodies[name]
                left += SYMBOL.findall(reached[name])
        return reached

    def reached_from(self, kernel: str) -> str:
        return "\n".join(self._reached([kernel]).values())

    def calls_through_pointers(self, kernel: str) -> bool:
        return bool(_INDIRECT_CALL.search(self.reached_from(kernel)))

    def ir_for(self, kernel: str | None) -> str:
        """With no kernel, it has only the variables."""
        roots = [kernel or "", *self._in_variables]
        if kernel and self.calls_through_pointers(kernel):
            roots += self.pointed_to
        return "\n".join([self._rest, *self._reached(roots).values(), ""])

    def head_of(self, kernel: str) -> str:
        """Its parameters, as the IR declares them."""
        return self._bodies[kernel].partition("\n")[0].partition(f"@{kernel}(")[2]

    def parameter_names(self, kernel: str) -> list[str]:
        return _PARAMETER.findall(re.sub(r"\w\([^()]*\)", "", self.head_of(kernel)))

    @functools.cached_property
    def types(self) -> dict[str, str]:
        """What follows `type` for each named one."""
        return dict(re.findall(r'(?m)^(%[\w.$-]+|%"[^"]*") = type (.*)', self._rest))

    def type_of_variable(self, name: str) -> str:
        kind = r'\[[^,]*?\](?= )|%"[^"]*"|\S+'
        found = re.search(
            rf"(?m)^@{re.escape(name)} = .*? externally_initialized global ({kind})", self._rest
        )
        return found[1] if found else ""


def linked(toolchain: Toolchain, irs: Sequence[str]) -> str:
    """The IR of several files with relocatable device code, as one."""
    if len(irs) == 1:
        return irs[0]
    plain = (
        "clang",
        "-x",
        "ir",
        "--target=nvptx64-nvidia-cuda",
        "--cuda-path=/nonexistent",
        "-nocudalib",
    )
    as_it_is = (
        *plain,
        "-w",
        "-emit-llvm",
        "-Xclang=-disable-llvm-passes",
        "-fno-discard-value-names",
    )
    with toolchain.cache.workshop() as folder:
        for i, ir in enumerate(irs):
            (folder / f"{i}.ll").write_text(ir, "utf-8")
        others = [f"{i}.ll" for i in range(1, len(irs))]
        done = toolchain.run(*as_it_is, "-c", *others, folder=folder)
        added = (
            f"-Xclang={word}"
            for name in others
            for word in ("-mlink-bitcode-file", name[:-2] + "bc")
        )
        if not done.returncode:
            done = toolchain.run(*as_it_is, "-S", *added, "0.ll", "-o", "-", folder=folder)
    if done.returncode:
        raise BadSource(f"the device code does not link: {done.stderr.strip()[:500]}")
    return done.stdout
