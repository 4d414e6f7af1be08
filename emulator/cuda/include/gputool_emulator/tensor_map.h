// What a kernel is given for TMA. It is opaque: emulator/tensor_maps.py fills it in.
#pragma once

typedef struct __attribute__((aligned(64))) CUtensorMap_st {
    unsigned long long opaque[16];
} CUtensorMap;
