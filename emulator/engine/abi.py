"""Python's copy of what engine.h brings. `assertions` holds the two to each other."""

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
    RANK_BIT = 24
    TENSOR_MEMORY_ADDRESS = 1 << 20
    LARGEST_CLUSTER = 16
    WIDE = 1 << 30
    ALWAYS = WIDE - 1
    PAGE_BITS = 6
    FINDINGS_END = 256
    CARD_BARRIERS = 16
    # Of shadow memory: the groups of a granule's sharers, and the arrays that each group has.
    GROUPS = 3
    PLANES = 3
    RECORD_LINE_BIT = 42
    RECORD_ACTION_BIT = 57
    CUT_SHORT = 255
    UNWRITTEN_WORD = 0x7FF57FF5


class Special(IntEnum):
    TID, NTID, CTAID, NCTAID, CLUSTER_NCTAID = range(0, 15, 3)
    LANEID, WARPID, DYNAMIC_SHARED, CLUSTER_RANK, FRAME = range(15, 20)


class Origin(IntEnum):
    CLEAN, UNWRITTEN, IN_FLIGHT, FIRST_FINDING = range(4)


class Flow(IntEnum):
    NEXT, BRANCH, EXIT, COLLECTIVE, BARRIER, IN_WARPGROUP = range(6)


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
    ACQUIRES = 1 << 14
    NONCOHERENT = 1 << 15
    FLUSHES = 1 << 16
    PRIVATE_BARRIER = 1 << 17
    DROPS = 1 << 18
    FROM_SHARED = 1 << 19
    MULTICASTS = 1 << 20
    IN_PAIRS = 1 << 21
    ONLY_READS = 1 << 22
    TRANSPOSES_B = 1 << 23
    NEGATES_PRODUCT = 1 << 24
    TO_TENSOR_MEMORY = 1 << 25
    IS_COPY = 1 << 26
    IS_ASYNCHRONOUS = 1 << 27


class Shuffle(IntEnum):
    UP, DOWN, BUTTERFLY, INDEXED = range(4)


class Vote(IntEnum):
    NO_VOTE, ALL, ANY, UNIFORM, BALLOT, COUNT = range(6)


class Matrix(IntEnum):
    MATRIX_D, MATRIX_A, MATRIX_B, MATRIX_C = range(4)


class Stop(IntEnum):
    RUNNING, FAULTED, TIMED_OUT = range(3)


class Schedule(IntEnum):
    IN_ORDER, REVERSED, SHUFFLED, SPLIT = range(4)


class Element(IntEnum):
    F16, BF16, TF32, F32, F64, S32, S8, U8, S4, U4, E4M3, E5M2 = range(12)


class MapType(IntEnum):
    MAP_U8, MAP_U16, MAP_U32, MAP_S32, MAP_U64, MAP_S64, MAP_F16, MAP_F32 = range(8)
    MAP_F32_FTZ, MAP_F64, MAP_BF16, MAP_TF32, MAP_TF32_FTZ = range(8, 13)


class Reduction(IntEnum):
    ADD, LEAST, GREATEST, AND, OR, XOR, INCREMENT, DECREMENT = range(8)


class Role(IntEnum):
    READ_ONLY, OUTPUT, SCRATCH, IN_SHARED, IN_LOCAL = range(5)


class Kind(IntEnum):
    OUT_OF_BOUNDS, MISALIGNED, INPUT_WRITTEN, UNINITIALISED, PENDING_COPY, RACE = range(6)
    DIVERGENT_BARRIER, BARRIER_AFTER_EXIT, OWN_LANE_MISSING, ABSENT_LANE = range(6, 10)
    PARTIAL_WARP, BAD_INDEX, BAD_AXIS, BAD_SHIFT, DEADLOCK, ENDLESS_LOOP = range(10, 16)
    OUT_OF_TIME, ASSERTION, TRAP, TOO_DEEP, EXHAUSTED, STALE_READ, COPY_OVERWRITTEN = range(16, 23)
    BAD_COPY_SIZE, BAD_BARRIER, STREAM_RACE, MISSING_WAIT, MISSING_FENCE = range(23, 28)
    BAD_MBARRIER, STUCK_MBARRIER, ABSENT_BLOCK, BAD_BULK_COPY, BAD_PRODUCT = range(28, 33)
    BAD_TENSOR_MEMORY, BEYOND_THE_EMULATOR, NO_ACQUIRE, UNFENCED_VOLATILE = range(33, 37)
    UNPROMISED_ALIGNMENT, MISALIGNED_LOCAL, PAST_SHARED_MEMORY, PARTLY_WRITTEN = range(37, 41)
    HIDDEN_RACE, FRAGILE_WORK = range(41, 43)

    @property
    def is_fragile(self) -> bool:
        return self >= Kind.NO_ACQUIRE


class Action(IntEnum):
    READS, WRITES, UPDATES = range(3)


class Cause(IntEnum):
    NO_CAUSE, FOR_MBARRIER, FOR_BULK_READ, FOR_BULK_WRITE, FOR_WARPGROUP = range(5)
    FOR_TENSOR_PRODUCT, FOR_SUMS, FOR_EARLIER_LAUNCH, NO_PROXY_FENCE, NO_WGMMA_FENCE = range(5, 10)
    NO_BARRIER_IN_WARPGROUP, NOT_INITIALISED, NOT_SHARED, BAD_COUNT = range(10, 14)
    TOO_MANY_ARRIVALS, LACKS_ARRIVALS, LACKS_BYTES, HAS_SPARE_BYTES, NO_SUCH_RANK = range(14, 19)
    NOT_STARTED, HAS_EXITED, EXITS_EARLY, COPY_AT_EXIT, NO_MAP, OTHER_RANK = range(19, 25)
    MISALIGNED_MAP, BAD_BOX, LARGE_MAP, MISALIGNED_CORNER, NEGATIVE_CORNER = range(25, 30)
    BAD_SIZE, MISALIGNED_TILE, PARTIAL_WARPGROUP, BAD_SHAPE, BAD_COLUMNS, NO_ROOM = range(30, 36)
    RELINQUISHED, NOT_ALLOCATED, OTHER_LANES, HIGH_LANES, NEVER_FREED = range(36, 41)
    RARE_MAP, RARE_PRODUCT = range(41, 43)


class Gap(IntEnum):
    NO_BARRIER, NO_SIGNAL, NO_RELEASE, OUTSIDE_RELEASE, NARROW_SCOPE, ONLY_VOLATILE = range(6)
    OUTSIDE_LOCK, LOCK_OF_BLOCK, LOCK_OF_DEVICE, NO_CLUSTER_BARRIER, NOT_HANDED_OVER = range(6, 11)


Print = ctypes.CFUNCTYPE(c_int32, pointer, c_uint32, c_uint64, c_uint64)
FitShadow = ctypes.CFUNCTYPE(c_bool, c_uint32, c_uint32, c_uint32)
NameStore = ctypes.CFUNCTYPE(c_uint32, pointer)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Instruction(ctypes.Structure):
    _fields_ = _fields(
        (pointer, "run combine slot"),
        (c_int64, "offset"),
        (c_uint32, "guard flags"),
        (c_uint16, "line"),
        (c_uint8, "flow space shuffle vote fault size count matrix"),
        (c_uint8 * 3, "shape"),
        (c_uint8 * 4, "type registers"),
        (c_uint16, "straight"),
    )


class Region(ctypes.Structure):
    _fields_ = _fields(
        (pointer, "bytes"),
        (c_uint64, "size"),
        (pointer, "origins written"),
        (pointer * Layout.GROUPS, "groups"),
        (pointer, "displaced"),
        (c_uint64, "granules reach"),
        (c_uint32, "start address watched_closely_in"),
        (c_uint16, "declared_alignment"),
        (c_uint8, "alignment granule_bits role"),
        (c_bool * Layout.GROUPS, "is_used"),
        (c_bool, "is_watched is_hosts"),
        (c_uint8, "actions"),
    )


class HostRange(ctypes.Structure):
    _fields_ = _fields((c_uint64, "floor start allocation"))


class Streams(ctypes.Structure):
    _fields_ = _fields((pointer, "stream_of_page known"), (c_uint32, "first_page"))


class Transfer(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "offset size"),
        (pointer, "new_bytes"),
        (c_uint32, "stamp"),
        (c_uint8, "action other_action"),
        (c_bool, "other_was_strong"),
        (c_uint16, "other_line"),
        (c_uint32, "other_page"),
        (c_uint64, "other_offset"),
    )


class Finding(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "address"),
        (c_uint32, "block other_block size pc"),
        (c_uint16, "line other_line line_of_use thread other_thread line_of_store"),
        (c_uint8, "stored_origin loaded_origin kind action other_action gap cause"),
        (c_bool, "is_harmful is_fault"),
    )


class TensorMap(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "address"),
        (c_uint64 * 5, "extents strides"),
        (c_uint16 * 5, "box"),
        (c_uint8 * 5, "steps"),
        (c_uint8, "rank type interleave swizzle atomicity fill"),
    )


class Traffic(ctypes.Structure):
    _fields_ = _fields(
        (c_uint64, "shared_requests bank_conflicts worst_ways global_requests excess_sectors")
    )


class LaunchState(ctypes.Structure):
    _fields_ = _fields(
        (pointer, "instructions constants poison arguments allocations host_ranges touched"),
        (POINTER(Region), "shared locals"),
        (pointer, "allowed owners block_ids"),
        (Print, "print"),
        (FitShadow, "fit_shadow"),
        (NameStore, "name_store"),
        (Streams, "streams"),
        (c_uint64, "steps_to_pause most_steps survivable"),
        (c_uint32, "slots constant_slots lines allocation_count shared_count local_count"),
        (c_uint32, "argument_words first_window host_range_count touched_count"),
        (c_uint32, "global_granule_bits"),
        (c_uint32 * 3, "grid block cluster"),
        (c_uint32, "cluster_size blocks shared_bytes dynamic_shared_bytes shared_granule_bits"),
        (c_uint32, "first_page pages overlapped_page has_early_dependents"),
        (c_uint32, "resident_blocks host_threads groups blocks_to_run seed"),
        (c_uint8, "schedule"),
        (c_bool, "is_optimised measures_reach polls is_printing counts_traffic"),
        (c_bool, "has_signals orders_partly runs_tiles user_orders_tiles has_one_input"),
        (c_bool, "has_clocks has_asynchronous_work has_flat_addresses has_ranks"),
        (c_bool, "has_changed_memory is_refitting"),
        (c_uint32, "next_block pages_used shadow_users stop"),
    )


class HostThread(ctypes.Structure):
    _fields_ = _fields(
        (POINTER(LaunchState), "launch"),
        (POINTER(Finding), "findings"),
        (pointer, "traffic reached known ordering shared_reads patterns scratch"),
        (c_uint64, "steps steps_at_fault changes random"),
        (c_uint32, "findings_end"),
        (c_uint32 * 256, "previous_starts"),
        (c_bool, "has_fault has_dropped_notes"),
    )


def assertions() -> str:
    """C that compiles only if engine.h agrees with this file."""
    enums = (Layout, Special, Origin, Flow, Space, Flag, Shuffle, Vote, Matrix, Stop, Element)
    claims = [
        f"{name} == {int(member)}"
        for enum in (*enums, Role, Kind, Action, Gap, Cause, Schedule, MapType, Reduction)
        for name, member in enum.__members__.items()
    ]
    claims += [f"KINDS == {len(Kind)}", "FIRST_FRAGILE == NO_ACQUIRE"]
    of_memory = (Region, HostRange, Streams, Transfer, TensorMap)
    for struct in (Instruction, *of_memory, Finding, Traffic, LaunchState, HostThread):
        claims.append(f"sizeof({struct.__name__}) == {ctypes.sizeof(struct)}")
        claims += [
            f"__builtin_offsetof({struct.__name__}, {name}) == {getattr(struct, name).offset}"
            for name, *_ in struct._fields_
        ]
    return "".join(f"static_assert({claim});\n" for claim in claims)
