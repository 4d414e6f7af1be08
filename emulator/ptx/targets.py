"""Refuses an instruction that the architecture lacks, as CUDA's assembler does."""

import functools
import re

from gputool.emulator.architectures import capability_of
from gputool.emulator.errors import NotOnThisArchitecture

# For each, the first architecture that has it, and the last. The first match counts.
_NEEDS = (
    (r"^wgmma\.", "sm_90a", 90),
    (r"^tcgen05\.", "sm_100a", 110),
    (r"\.cta_group::|^clusterlaunchcontrol\.|\.f32x2\b|^st\.bulk", "sm_100a", None),
    (r"^redux\..*\.f32", "sm_100a", None),
    (r"^(setmaxnreg|tensormap\.replace)\.", "sm_90a", None),
    (r"^(mapa|getctarank|elect|stmatrix|griddepcontrol|tensormap|multimem)\.", "sm_90", None),
    (r"cluster\b|\.bulk\b|\.try_wait\b|_tx\b|\.tensormap\b|^(st|red)\.async\b", "sm_90", None),
    (r"^fence\.proxy\.async|^(atom|red)\..*\.v[248]\b|^mma\..*\.m16n8.*\.f64", "sm_90", None),
    (r"^%(n?cluster|is_explicit_cluster)", "sm_90", None),
    (r"\.e(4m3|5m2)", "sm_89", None),
)
# The emulator's own headers mark an instruction with this where CUDA's would use software.
IN_SOFTWARE = ".gputool_software"


@functools.cache
def _need_of(name: str) -> tuple[str, range] | None:
    for pattern, first, last in _NEEDS:
        if re.search(pattern, name):
            return first, range(capability_of(first), (last or 999) + 1)
    return None


def check_target(name: str, capability: int) -> None:
    """`name` is an opcode or a special register."""
    need = _need_of(name)
    if need and capability not in need[1] and not name.endswith(IN_SOFTWARE):
        raise NotOnThisArchitecture(f"`{name[:80]}`", f"sm_{capability}", need[0])


def check_specific_target(code: str, target: str) -> None:
    """sm_90 lacks what only sm_90a has, although both are for one card."""
    if capability_of(target) < 90 or not target[-1].isdigit():
        return
    if found := re.search(r"\b(wgmma|tcgen05|setmaxnreg|tensormap\.replace)\.\w+", code):
        need = _need_of(found[0])
        assert need
        raise NotOnThisArchitecture(f"`{found[0]}`", target, need[0])
