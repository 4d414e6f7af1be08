// The instructions of sm_80 behind the tensor-core GEMM. Addresses of shared memory are 32-bit.
#pragma once
#include "real.h"

FUNCTION void copy_async(unsigned to, const void *from)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

FUNCTION void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> FUNCTION void await_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four matrices of 8 rows of 16 bytes. Each lane gives the address of one row.
#define LOAD_MATRICES(how, to, address)                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"((to)[0]), "=r"((to)[1]), "=r"((to)[2]), "=r"((to)[3])        \
                 : "r"(address) : "memory")

// Left to itself, a tensor core would truncate.
FUNCTION unsigned rounded_to_tf32(float value)
{
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
}

#if REAL_BYTES == 4
#define MMA_FORM "m16n8k8.row.col.f32.tf32.tf32.f32"
#elif REAL_IS_BFLOAT16
#define MMA_FORM "m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define MMA_FORM "m16n8k16.row.col.f32.f16.f16.f32"
#endif

// A warp adds to 16 x 8 sums the product of 16 rows of A and 8 columns of B, 32 bytes deep.
FUNCTION void multiply_add(float *sum, const unsigned *a, const unsigned *b)
{
    asm volatile("mma.sync.aligned." MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
