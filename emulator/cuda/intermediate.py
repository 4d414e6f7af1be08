"""Changes to clang's LLVM IR, between its one reading of a source and the two builds from that."""

import os
import re

FUNCTION = re.compile(r'(?ms)^define [^\n]*?@([\w.$]+|"[^"]*")\(.*?^}$')
SYMBOL = re.compile(r'@([\w.$]+|"[^"]*")')
_POINTER = r"ptr align (\d+) (%[\w.]+|(?:addrspacecast|getelementptr) .*?\))"
_COPY = re.compile(
    rf"(?m)^  call void @llvm\.memcpy\.p0\.p0\.i64\({_POINTER}, {_POINTER}, "
    r"i64 (4|8|16|32|64), i1 false\)(, !dbg !\d+)?(?:, !tbaa !(\d+))?.*"
)
# In the notes for alias analysis: one of CUDA's aligned vector types, and an access to a type.
_VECTOR_TYPE = re.compile(
    r'(?m)^!(\d+) = !\{!\d+, i64 \d+, !"_ZTS\d+'
    r'(?:u?(?:char|short|int|long|longlong)[24]|(?:float|double)[24]|__half2|__nv_bfloat162)"'
)
_ACCESS_TAG = re.compile(r"(?m)^!(\d+) = !\{!\d+, !(\d+), i64 \d+, i64 \d+\}$")
_SCALAR_TAG = re.compile(r"(?m)^!(\d+) = !\{!(\d+), !\2, i64 0, i64 ([248])\}$")
_TAGGED_ACCESS = re.compile(r", align (\d+)((?:, !dbg !\d+)?, !tbaa !(\d+))")
_ALIAS_NOTE = re.compile(r", !tbaa(?:\.struct)? !\d+")
_IN_CONSTANT_MEMORY = re.compile(r"(?m)^@([\w.$]+) = [\w ]*addrspace\(4\)(.*)")
# The prelude gives this to each `__constant__` variable.
_ASKED = re.compile(r', section "gputool_constant\d*"')
_CHECK = re.compile(r"(?m)^  call void @__ubsan_handle_.*")
_ESCAPES = re.compile(r"(?:\\[0-9A-F]{2})+")


def with_cluster_shapes(ir: str) -> str:
    """Makes each annotation from `__cluster_dims__` the attribute that LLVM writes to PTX."""
    marker = re.search(r'(?m)^(@[\w.]+) = .* c"gputool_cluster\\00"', ir)
    if not marker:
        return ir
    annotation = rf"ptr @([\w.$]+), ptr {re.escape(marker[1])}, [^{{}}]*, ptr (@[\w.]+) }}"
    for kernel, arguments in re.findall(annotation, ir):
        (values,) = re.findall(rf"(?m)^{re.escape(arguments)} = .*}} {{(.*)}}", ir)
        shape = ",".join(re.findall(r"i\d+ (\d+)", values))
        head = rf"(?m)^(define [^\n]*@{re.escape(kernel)}\([^\n]* #\d+)"
        ir = re.sub(head, rf'\1 "nvvm.cluster_dim"="{shape}"', ir)
    return re.sub(r'(?m)^@(llvm\.global\.annotations|\.args[\w.]*) = .*"llvm.metadata".*', "", ir)


def only_what_is_used(ir: str) -> str:
    """The functions that a variable points to, and those that they call."""
    bodies = {found[1]: found[0] for found in FUNCTION.finditer(ir)}
    variables = "".join(re.findall(r"(?m)^@.*", ir))
    used, left = set(), SYMBOL.findall(variables)
    while left:
        if (name := left.pop()) not in used:
            used.add(name)
            left += SYMBOL.findall(bodies.get(name, ""))
    return FUNCTION.sub(lambda found: found[0] if found[1] in used else "", ir)


def with_vector_copies(ir: str) -> str:
    """A card copies a float4 in one access, but LLVM would split it, and hide its misalignment."""
    vector_types = set(_VECTOR_TYPE.findall(ir))
    vector_tags = {tag for tag, kind in _ACCESS_TAG.findall(ir) if kind in vector_types}

    def vectorised(copy: re.Match[str]) -> str:
        target_alignment, target, source_alignment, source, size, line, tag = copy.groups("")
        if tag in vector_tags:
            # Through a cast, clang goes by the array's alignment, but nvcc by the vector's.
            target_alignment = source_alignment = str(min(int(size), 16))
        if max(int(target_alignment), int(source_alignment)) < min(int(size), 16):
            return copy[0]
        value, kind = f"%gt.copy{copy.start()}", f"<{int(size) // 4} x i32>"
        return (
            f"  {value} = load {kind}, ptr {source}, align {source_alignment}{line}\n"
            f"  store {kind} {value}, ptr {target}, align {target_alignment}{line}"
        )

    return _COPY.sub(vectorised, ir)


def with_natural_alignment(ir: str) -> str:
    """Through `(int *)bytes`, clang goes by the array's alignment, but nvcc by that of an int."""
    sizes = {tag: int(size) for tag, _, size in _SCALAR_TAG.findall(ir)}

    def aligned(access: re.Match[str]) -> str:
        return f", align {max(int(access[1]), sizes.get(access[3], 1))}{access[2]}"

    return _TAGGED_ACCESS.sub(aligned, ir)


def with_a_cards_accesses(ir: str) -> str:
    return without_strict_aliasing(with_vector_copies(with_natural_alignment(ir)))


def with_open_variables(ir: str, prefix: str) -> str:
    """The host sets those that a variable with this prefix points to, even if they are static."""
    for name in SYMBOL.findall("".join(re.findall(rf"(?m)^@{prefix}\d+ =(.*)", ir))):
        start = rf"(?m)^(@{re.escape(name)} = [\w ]*addrspace\(\d\)) (constant|global) "
        ir = re.sub(start, r"\1 externally_initialized global ", ir)
    return ir


def without_checks(ir: str) -> str:
    return _CHECK.sub("", ir)


def without_strict_aliasing(ir: str) -> str:
    """Kernels cast between pointers freely, and nvcc's code mostly lets them."""
    return _ALIAS_NOTE.sub("", ir)


def split_off_constants(ir: str) -> tuple[str, set[str]]:
    """Also the variables that clang put in constant memory unasked, as nvcc would not."""
    unasked = {name for name, rest in _IN_CONSTANT_MEMORY.findall(ir) if not _ASKED.search(rest)}
    return _ASKED.sub("", ir), unasked


def with_absolute_files(ir: str) -> str:
    """For the lines of a file that was compiled in the current folder."""

    def absolute(file: re.Match[str]) -> str:
        path = os.fsencode(os.path.abspath(_ESCAPES.sub(_unescaped, file[1])))  # noqa: PTH100
        name = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
            for byte in path
        )
        return f'!DIFile(filename: "{name}", directory: ""'

    return re.sub(r'!DIFile\(filename: "([^"]*)", directory: "[^"]*"', absolute, ir)


def lines_of_copies(ir: str) -> set[tuple[str, int]]:
    """The file and line of each copy of a whole struct, which takes its padding along."""
    nodes = dict(re.findall(r"(?m)^!(\d+) = (?:distinct )?!DI(.*)", ir))

    def linked(node: str, field: str) -> str:
        found = re.search(rf"\b{field}: !(\d+)", node)
        return nodes.get(found[1], "") if found else ""

    lines = set()
    for number in set(re.findall(r"call void @llvm\.memcpy.*!dbg !(\d+)", ir)):
        location = nodes.get(number, "")
        line = re.search(r"line: (\d+)", location)
        file = re.search(r'filename: "(.*?)"', linked(linked(location, "scope"), "file"))
        if line and file:
            lines.add((_ESCAPES.sub(_unescaped, file[1]), int(line[1])))
    return lines


def _unescaped(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\", "")).decode(errors="replace")
