"""The words for each finding about asynchronous work, mbarriers and clusters."""

from gputool.emulator.engine.abi import Cause

_EARLY = "{thread} {verb} {place} at {here}, while the "
MESSAGES = {
    Cause.FOR_MBARRIER: _EARLY + "copy at {there} may still be {doing} it. First wait for the "
    "phase of the mbarrier that this copy completes on. If there is a wait, check its parity, and "
    "that the phase expects all of the copy's bytes",
    Cause.FOR_BULK_READ: _EARLY + "copy at {there} may still be reading it. The thread that "
    "started the copy needs cp.async.bulk.commit_group and cp.async.bulk.wait_group.read, and "
    "other threads need a barrier after that",
    Cause.FOR_BULK_WRITE: _EARLY + "copy at {there} may still be writing it. The thread that "
    "started the copy needs cp.async.bulk.commit_group and a cp.async.bulk.wait_group without "
    ".read, and other threads need a barrier after that. Other blocks must keep to other bytes",
    Cause.FOR_WARPGROUP: _EARLY + "wgmma at {there} may still be reading it. Its warpgroup needs "
    "wgmma.commit_group and wgmma.wait_group before it frees the tile",
    Cause.FOR_TENSOR_PRODUCT: _EARLY + "tcgen05.mma at {there} may still be {doing} it. Follow "
    "the product with tcgen05.commit, and wait for that mbarrier first",
    Cause.FOR_SUMS: "{thread} uses the sums of a wgmma at {here}, before they are ready. It needs "
    "wgmma.commit_group and wgmma.wait_group first",
    Cause.FOR_EARLIER_LAUNCH: "{thread} {verb} {place} at {here}, and the kernel before this one "
    "may still be {doing} it, as this launch allows programmatic stream serialization. Call "
    "cudaGridDependencySynchronize (griddepcontrol.wait) first",
    Cause.NO_PROXY_FENCE: "{thread} has the async proxy read {place} at {here}, and {other} wrote "
    "it at {there} with no proxy fence for that memory between them. Add fence.proxy.async after "
    "the write, and before the barrier",
    Cause.NO_WGMMA_FENCE: "the wgmma at {here} has no wgmma.fence before it. One is needed before "
    "the first product, and after any other instruction has written the sums",
    Cause.NO_BARRIER_IN_WARPGROUP: "the wgmma at {here} reads {place}, and {other} copied it at "
    "{there}. Add a barrier after the wait for that copy",
    Cause.NOT_INITIALISED: "{thread} uses an mbarrier at {here}, and no mbarrier.init has made one "
    "at {place}. Follow the init with a barrier, or with cluster.sync() if other blocks use it",
    Cause.NOT_SHARED: "{thread} uses {place} as an mbarrier at {here}, and that is not shared "
    "memory",
    Cause.BAD_COUNT: "{thread} gives an mbarrier the count {number} at {here}. It must be from 1 "
    "to 1,048,575",
    Cause.TOO_MANY_ARRIVALS: "{thread} arrives at the mbarrier at {place} at {here}, whose phase "
    "needs only {number} more arrivals. Check the count of mbarrier.init, and that the last phase "
    "has been waited for",
    Cause.LACKS_ARRIVALS: "deadlock: {thread} waits at {here} for the mbarrier at {place}, whose "
    "phase lacks {number} of its {arrivals} arrivals. Check that count, and the parity of the wait",
    Cause.LACKS_BYTES: "deadlock: {thread} waits at {here} for the mbarrier at {place}, which "
    "expects {number} more bytes than are copied. They were announced at {there}",
    Cause.HAS_SPARE_BYTES: "deadlock: {thread} waits at {here} for the mbarrier at {place}, to "
    "which copies bring {number} more bytes than expect_tx has announced",
    Cause.NO_SUCH_RANK: "{thread} {verb} the shared memory of rank {number} at {here}, and its "
    "cluster has no such block",
    Cause.NOT_STARTED: "{thread} uses {place} of {block} at {here}, and that block may not have "
    "started. Add a cluster.sync() before",
    Cause.HAS_EXITED: "{thread} uses {place} of {block} at {here}, and that block has exited. Add "
    "a cluster.sync() before a block exits",
    Cause.EXITS_EARLY: "{own_block} may exit while {block} still uses its shared memory at {here}. "
    "Add a cluster.sync() before a block exits",
    Cause.COPY_AT_EXIT: "{own_block} may exit while the copy at {here} still uses its shared "
    "memory. Wait for the copy first",
    Cause.NO_MAP: "the copy at {here} is given no tensor map that it can use. Pass one from "
    "cuTensorMapEncodeTiled, as a `const __grid_constant__` parameter or in global memory, and "
    "check that call's result",
    Cause.OTHER_RANK: "the copy at {here} has another number of coordinates than its tensor map, "
    "which has {number} axes",
    Cause.MISALIGNED_MAP: "the tensor map of the copy at {here} is misaligned. Its address, its "
    "strides and a row of its box must be multiples of 16 bytes",
    Cause.BAD_BOX: "the tensor map of the copy at {here} has a bad box. Each side must be from 1 "
    "to 256, and a row must be no wider than the swizzle",
    Cause.LARGE_MAP: "the tensor map of the copy at {here} starts at {place}, and reaches {number} "
    "bytes past the end of that array. Give it the array's own sizes and strides",
    Cause.MISALIGNED_CORNER: "the box of the copy at {here} starts at column {number}, which is no "
    "multiple of 16 bytes",
    Cause.NEGATIVE_CORNER: "the box of the store at {here} has a negative coordinate on axis "
    "{number}. Only a load may start outside the tensor",
    Cause.BAD_SIZE: "the bulk copy at {here} has {number} bytes. It needs a multiple of 16 that "
    "fits in shared memory",
    Cause.MISALIGNED_TILE: "misaligned at {here}: the copy of {thread} uses {place}, whose address "
    "must be a multiple of {number}",
    Cause.PARTIAL_WARPGROUP: "{thread} runs wgmma at {here}, which needs all four warps of a "
    "warpgroup",
    Cause.BAD_SHAPE: "the tcgen05.mma at {here} has the descriptor {bits}, whose shape is not "
    "allowed, or needs a pair of blocks",
    Cause.BAD_COLUMNS: "{thread} allocates {number} columns of tensor memory at {here}. That must "
    "be a power of two from 32 to 512",
    Cause.NO_ROOM: "deadlock: {thread} allocates {number} columns of tensor memory at {here}, and "
    "its block has fewer left of the 512",
    Cause.RELINQUISHED: "{thread} allocates tensor memory at {here}, after "
    "tcgen05.relinquish_alloc_permit",
    Cause.NOT_ALLOCATED: "{thread} uses tensor memory at {here} from column {number}, and not all "
    "of that is allocated. If it has been freed, add a barrier before tcgen05.dealloc",
    Cause.OTHER_LANES: "{thread} uses tensor memory at {here} from lane {number}. Warp w reaches "
    "only the 32 lanes from 32 * (w % 4)",
    Cause.HIGH_LANES: "{thread} uses tensor memory at {here} from lane {number}, and each block "
    "has only 128. The lane is taken modulo 128",
    Cause.NEVER_FREED: "{own_block} exits with the tensor memory that it allocated at {here}. Free "
    "it with tcgen05.dealloc",
    Cause.RARE_MAP: "the emulator does not have interleaved tensor maps, or swizzles of over 16 "
    "bytes at a time, which the copy at {here} uses",
    Cause.RARE_PRODUCT: "the emulator does not have the tcgen05.mma at {here}, which is sparse, "
    "disables lanes, or has floats of under 8 bits or a rare swizzle",
}
