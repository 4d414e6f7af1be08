"""Python's copy of what engine.h declares. `assertions` holds the two to each other."""

import ctypes
from ctypes import POINTER, c_bool, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from ctypes import c_void_p as pointer
from enum import IntEnum, IntFlag
from typing import Any


class Layout(IntEnum):
    WINDOW_BITS = 40
    VARIABLE_BITS = 22
    SHARED_WINDOW = 1
    LOCAL_WINDOW = 2
    FIRST_GLOBAL_WINDOW = 4
    WIDE = 1 << 30
    ALWAYS = WIDE - 1
    LOCATIONS = 1 << 16
    PAGE_BITS = 6
    FINDINGS_END = 256


class Special(IntEnum):
    TID, NTID, CTAID, NCTAID, LANEID, WARPID, DYNAMIC_SHARED, FRAME = 0, 3, 6, 9, 12, 13, 14, 15


class Origin(IntEnum):
    CLEAN, UNWRITTEN, IN_FLIGHT, FIRST_FINDING = range(4)


class Flow(IntEnum):
    NEXT, BRANCH, EXIT, COLLECTIVE, BARRIER = range(5)


class Space(IntEnum):
    GENERIC, GLOBAL, SHARED = range(3)


class Flag(IntFlag):
    NEGATED = 1 << 0
    VOLATILE = 1 << 1
    ATOMIC = 1 << 2
    RELEASES = 1 << 3
    BLOCK_SCOPE = 1 << 4
    SWAPS = 1 << 5
    REPLACES = 1 << 6
    RESULT_IS_USED = 1 << 7
    ALIGNED = 1 << 8
    TRANSPOSED = 1 << 9
    SATURATES = 1 << 10
    SIGN_EXTENDS = 1 << 11
    READS_CONSTANT = 1 << 12
    ONLY_ARRIVES = 1 << 13


class Shuffle(IntEnum):
    UP, DOWN, BUTTERFLY, INDEXED = range(4)


class Vote(IntEnum):
    NO_VOTE, ALL, ANY, UNIFORM, BALLOT, COUNT = range(6)


class Matrix(IntEnum):
    MATRIX_D, MATRIX_A, MATRIX_B, MATRIX_C = range(4)


class Stop(IntEnum):
    RUNNING, FAULTED, TIMED_OUT = range(3)


class Element(IntEnum):
    F16, BF16, TF32, F32, F64, S32, S8, U8, S4, U4 = range(10)


class Role(IntEnum):
    READ_ONLY, OUTPUT, SCRATCH, IN_SHARED, IN_LOCAL = range(5)


class Kind(IntEnum):
    OUT_OF_BOUNDS, MISALIGNED, INPUT_WRITTEN, UNINITIALISED, PENDING_COPY, RACE = range(6)
    DIVERGENT_BARRIER, BARRIER_AFTER_EXIT, OWN_LANE_MISSING, ABSENT_LANE = range(6, 10)
    PARTIAL_WARP, BAD_INDEX, BAD_SHIFT, DEADLOCK, ENDLESS_LOOP, OUT_OF_TIME = range(10, 16)
    ASSERTION, TRAP, TOO_DEEP, EXHAUSTED = range(16, 20)


class Action(IntEnum):
    READS, WRITES, UPDATES = range(3)


CLOCK_BYTES = 72
Print = ctypes.CFUNCTYPE(c_int32, pointer, c_uint32, c_uint64, c_uint64)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Instruction(ctypes.Structure):
    _fields_ = _fields(
        (pointer, "run combine slot"),
        (c_int64, "offset"),
        (c_uint32, "guard"),
        (c_uint16, "line flags"),
        (c_uint8, "flow space shuffle vote fault size count matrix"),
        (c_uint8 * 3, "shape"),
        (c_uint8 * 4, "type registers"),
    )


class Region(ctypes.Structure):
    _fields_ = _fields(
        (pointer, "bytes"),
        (c_uint64, "size"),
        (pointer, "origins written read read_before"),
        (c_uint32, "start"),
        (c_uint8, "granule_bits role"),
        (c_bool, "was_read"),
    )


class Finding(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "address"),
        (c_uint32, "block other_block size"),
        (c_uint16, "line other_line thread other_thread"),
        (c_uint8, "kind action other_action"),
        (c_bool, "is_harmful is_fault"),
    )


class Traffic(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "shared_requests bank_conflicts worst_ways global_requests excess_sectors")
    )


class LaunchState(ctypes.Structure):
    _fields_ = _fields(
        (pointer, "instructions constants poison"),
        (POINTER(Region), "allocations shared locals"),
        (pointer, "allowed owners clocks events"),
        (Print, "print"),
        (c_uint32, "slots constant_slots lines allocation_count shared_count local_count"),
        (c_uint32 * 3, "grid block"),
        (c_uint32, "blocks shared_bytes dynamic_shared_bytes shared_granule_bits"),
        (c_uint32, "first_page pages resident_blocks host_threads"),
        (c_bool, "counts_traffic polls is_printing trusts_blocks"),
        (c_uint32, "next_block pages_used signals stop"),
    )


class HostThread(ctypes.Structure):
    _fields_ = _fields(
        (POINTER(LaunchState), "launch"),
        (POINTER(Finding), "findings"),
        (pointer, "traffic reached known"),
        (c_uint64, "steps steps_at_fault changes"),
        (c_uint32, "findings_end"),
        (c_bool, "has_fault"),
    )


def assertions() -> str:
    """C that compiles only if engine.h agrees with this file."""
    enums = (Layout, Special, Origin, Flow, Space, Flag, Shuffle, Vote, Matrix, Stop, Element)
    claims = [
        f"{name} == {int(member)}"
        for enum in (*enums, Role, Kind, Action)
        for name, member in enum.__members__.items()
    ]
    claims += [f"KINDS == {len(Kind)}", f"sizeof(Clock) == {CLOCK_BYTES}"]
    for struct in (Instruction, Region, Finding, Traffic, LaunchState, HostThread):
        claims.append(f"sizeof({struct.__name__}) == {ctypes.sizeof(struct)}")
        claims += [
            f"__builtin_offsetof({struct.__name__}, {name}) == {getattr(struct, name).offset}"
            for name, *_ in struct._fields_
        ]
    return "".join(f"static_assert({claim});\n" for claim in claims)
