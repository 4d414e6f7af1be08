// The library that a program links in place of libcudart. It only forwards calls to gputool's server,
// and does in the program's memory what the server asks. hosting/server/connection.py is the other end.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>

#define EXPORT extern "C" __attribute__((visibility("default")))

// What the client sends. The API's functions are numbered after these.
enum Message : uint32_t {
    // These get no answer.
    STACK,
    IMAGE,
    FUNCTION,
    VARIABLE,
    EXIT,
    CALLBACK_RETURNED,
    // These are calls.
    LOAD_IMAGE,
    LAUNCH,
    FAULT,
    SYSTEM_ACCESS,
    FIRST_API_CALL,
};

// What the answer to FAULT tells the handler to do.
enum Remedy : uint64_t { CRASH, RETRY, STEP };

// ---- connection.cpp
struct Bytes {
    const void *start;
    size_t size;
};

// Serves the server's requests until it returns.
uint64_t call(uint32_t message, Bytes first, Bytes second = {});
// It goes out before the next call, so a program that never uses CUDA never connects.
void tell(uint32_t message, Bytes first, Bytes second = {});

template <class... Arguments> uint64_t forward(uint32_t message, Arguments... arguments)
{
    char packed[(sizeof arguments + ... + 1)], *end = packed;
    ((memcpy(end, &arguments, sizeof arguments), end += sizeof arguments), ...);
    return call(message, {packed, size_t(end - packed)});
}

// ---- launches.cpp. For each parameter, its offset in a launch's arguments and its size.
void set_layout(uint64_t kernel, const uint32_t *layout, size_t parameters);

// ---- sharing.cpp. Memory is shared through one sparse file, in which an offset is an address.
int memory_file();
// Each returns 0 if it cannot.
uint64_t map_new(uint64_t size);
uint64_t share(uint64_t start, uint64_t size);
void unshare(uint64_t start, uint64_t size);
void unshare_after_fork();

// ---- faults.cpp
void catch_faults();
// Lifts a page's protection for one instruction.
void step_through(uint64_t page, int protection);
