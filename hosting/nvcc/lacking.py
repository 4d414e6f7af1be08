"""Tells a build that fails for want of something in the emulator from one with a mistake."""

import difflib
import re
from pathlib import Path

from gputool.emulator.cuda.clang import LIBRARIES
from gputool.emulator.cuda.lacking import lacking_feature
from gputool.hosting.cudart.libraries import LACKING

# As clang, g++ and the linker say it.
_UNKNOWN_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name|no \w+ named|incomplete type"
    r"|undefined reference to) [`'](?:struct |const )*(\w+)'"
    r"|'(\w+)' (?:was not declared|does not name a type|has not been declared)"
)
_MISSING_HEADER = re.compile(r"'([\w./]+)' file not found|error: ([\w./]+): No such file")
_HOST_CALL = re.compile(r"reference to __host__ function '(cuda\w+)|call to __host__ function from")
# A name that is so like one of ours is a slip, such as cudaMemcopy.
SLIP_LIKENESS = 0.93


def _is_a_slip(name: str, include: Path) -> bool:
    ours = {word for file in include.glob("*.h") for word in re.findall(r"\w+", file.read_text())}
    # The driver's CUmemPoolProps is no slip for the runtime's cudaMemPoolProps.
    kin = (word.lower() for word in ours if word[:2] == name[:2])
    close = difflib.get_close_matches(name.lower(), kin, 1, SLIP_LIKENESS)
    # cuBLAS has a routine for each letter, and the runtime one for each number of axes.
    is_a_getter = name.replace("Get", "Set") in ours
    return bool(close) and not is_a_getter and not re.match(r"cublas[A-Z][a-z]{3,4}\b|\w+\dD", name)


def lacking_in(log: str, include: Path) -> str | None:
    """What the emulator would need for the first error in a compiler's or a linker's log."""
    first = re.search(r"(?m)^.*(error:|undefined reference)(.*\n?){0,12}", log)
    if not first or ("undefined reference" not in first[0] and "error:" not in first[0]):
        return None
    error, line = first[0], first[0].partition("\n")[0]
    if header := _MISSING_HEADER.search(line):
        name = header[1] or header[2]
        if name.partition("/")[0] not in LIBRARIES:
            return None
        project = "CUTLASS" if name.startswith("cut") else "CCCL"
        return f"<{name}> of its own. Name your copy of {project} with -I"
    if "'cuda" in line and _HOST_CALL.search(error):
        return "the runtime API in a kernel"
    if found := _UNKNOWN_NAME.search(line):
        name = found[1] or found[2]
        for library in LACKING:
            if re.fullmatch(library.names, name):
                return None if _is_a_slip(name, include) else f"{library.name}, for `{name}`"
    return lacking_feature(error)
