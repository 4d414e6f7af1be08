# The space of gemm_packed.h.
suits: cpu
language: opencl
defines: {SIMD: 1}
parameters:
  VECTOR_WIDTH: [8, 4, 16, 2]
  TILE_M: [6, 4, 8, 12]
  TILE_VECTORS: [2, 3, 4]
  BLOCK_M: [1024, 64, 256, 512, 4096]
  BLOCK_N: [128, 32, 48, 64, 96, 192, 256]
  BLOCK_K: [256, 32, 128, 384, 512]
derived:
  number_width: VECTOR_WIDTH
  helper_threads: 1
  helper_items: 4096
  element_bytes: max(real_bytes, 4)
  vector_bytes: VECTOR_WIDTH * element_bytes
  registers: (TILE_M + 1) * TILE_VECTORS + 1
  packed_bytes: (BLOCK_N + TILE_M) * (BLOCK_K + 16) * element_bytes
constraints:
  - vector_bytes == min(device_vector_bytes, 64)
  # AVX2 has 16 vector registers. AVX-512 and NEON have 32.
  - 12 <= registers <= 16 + 16 * (vector_bytes != 32)
  - BLOCK_N % (TILE_VECTORS * VECTOR_WIDTH) == 0
  - packed_bytes <= device_shared_bytes
  # Shallow blocks are for devices that have no room for more.
  - BLOCK_K > 32 or device_shared_bytes <= 65536
block: [1]
