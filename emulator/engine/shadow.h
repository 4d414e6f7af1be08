// What the checks remember of memory, and of the order of accesses.
#pragma once
#include "findings.h"

// Time is counted in stamps. A block takes them a page at a time, so a stamp tells its block.
enum { PAGE_BITS = 6 };

enum Manner {
    PLAIN,
    // A write of the value that was there already. It is kept among the readers.
    SAME_VALUE,
    // Several threads wrote this value, in no order.
    AGREED,
    // Of asynchronous work. The record's thread is a channel, or the thread whose group it is in.
    IN_CHANNEL,
    IN_BULK_GROUP,
    // The PTX ISA calls the rest strong.
    VOLATILE_ACCESS,
    ATOMIC_ACCESS,
    COMPARE_AND_SWAP,
};

// One access to a granule.
typedef struct {
    // Zero where there has been no access.
    u32 stamp;
    u32 thread : 10, line : 15, action : 2, manner : 3, is_block_scoped : 1;
    // Whether a strong write has a fence before it, and so may be a signal. Also set for cp.async.
    u32 is_fenced : 1;
} __attribute__((aligned(8))) Record;

// Where a record has its line and its action, for Python.
enum { RECORD_LINE_BIT = 32 + 10, RECORD_ACTION_BIT = RECORD_LINE_BIT + 15 };

// Any number of accesses of one of these groups may share a granule, in no order.
enum Group { READERS, POLLERS, UPDATERS, GROUPS };

// A group has an array for each of these, with an entry for each granule.
enum Plane { LATEST, FARTHEST, SPILLED, PLANES };

// The same access by some lanes of a warp, in a list.
typedef struct {
    Record record;
    u32 lanes, next;
} Spill;

// Entry 0 ends every list.
typedef struct {
    Spill *spills;
    u32 count, room;
} SpillPool;

enum Role : u8 { READ_ONLY, OUTPUT, SCRATCH, IN_SHARED, IN_LOCAL };

// An allocation, or a shared or a local variable.
typedef struct {
    u8 *bytes;
    u64 size;
    // Shadow memory, with an entry for each granule. No write is narrower than a granule.
    // An allocation gets it at its first use, if it is watched.
    u8 *origins;
    Record *written, *groups[GROUPS];
    // A read by another stream, whose place among the readers a later one took.
    Record *displaced;
    u64 granules;
    // Where it is measured, the end of the farthest access.
    u64 reach;
    // Where it starts: in shared or local memory, or past the middle of an allocation's window.
    u32 start;
    // That of a shared variable, where addresses are flat.
    u32 address;
    // One past the first page of the last launch in which asynchronous work touched it.
    u32 watched_closely_in;
    u16 declared_alignment;
    // The alignment of its start on a card, or 0 if that is enough for any access.
    u8 alignment;
    u8 granule_bits;
    enum Role role;
    // Until a group is used it needs no looking at, which spares its pages.
    bool is_used[GROUPS];
    bool is_watched;
    // Whether the host reads and writes its bytes too. If so, a bit for each action of this launch.
    bool is_hosts;
    u8 actions;
} Region;

// An allocation that lies at an address of the host's own.
typedef struct {
    // The lowest address that counts as having strayed from it.
    u64 floor;
    u64 start, allocation;
} HostRange;

// Which earlier launches and copies come before the one at hand.
typedef struct {
    // For each page of stamps, the stream that it was given to.
    const u32 *stream_of_page;
    // For each stream, its first page that does not come before. Null if all of them do.
    u32 *known;
    // The first page of the work at hand.
    u32 first_page;
} Streams;

// A copy's access to one allocation, or the host's own.
typedef struct {
    u64 offset, size;
    // What a write stores. Null if that is not known.
    const u8 *new_bytes;
    // Zero if it is not to be recorded.
    u32 stamp;
    enum Action action;
    // The first access that it races with. The page is zero if there is none.
    enum Action other_action;
    bool other_was_strong;
    u16 other_line;
    u32 other_page;
    u64 other_offset;
} Transfer;

// A vector clock: for each thread, the time up to which its accesses are known. 0 knows nothing.
typedef u32 Clock;

enum Scope { BLOCK_WIDE, DEVICE_WIDE, SCOPES };

// What one thread knows through fences and atomics.
typedef struct {
    // The accesses that come before whatever it does next.
    Clock acquired;
    // Those that it has had a signal of, which a fence of that scope would acquire.
    Clock seen[SCOPES];
    // Those that a signal from it would publish, as a fence of that scope has come after them.
    Clock fenced[SCOPES];
} View;

// What a thread has done since a compare-and-swap of its own succeeded.
typedef struct {
    u64 address, free_value;
    // That of the swap, and that of the last access to global memory.
    u16 line, line_of_access;
    bool has_acquired, has_fence[SCOPES], is_used_after_fence[SCOPES];
    Finding unguarded_write;
} Lock;

typedef struct Ordering Ordering;
typedef struct SharedReads SharedReads;
typedef struct TrafficPatterns TrafficPatterns;
