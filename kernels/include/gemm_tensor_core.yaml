# The space of gemm_tensor_core.h.
description: mma.sync on swizzled shared memory, behind a cp.async pipeline
suits: gpu
language: cuda
defines: {TENSOR_CORE: 1}
requires: [device_capability >= 80]
parameters:
  BLOCK_M: [128, 64, 256]
  BLOCK_N: [128, 64, 256]
  DEPTH_BYTES: [64, 128]
  WARP_M: [64, 32]
  WARP_N: [64, 32]
  STAGES: [4, 2, 3]
derived:
  number_width: 1
  helper_threads: 128
  helper_items: 128
  threads: 32 * (BLOCK_M // WARP_M) * (BLOCK_N // WARP_N)
  # The stages, or the 16 rows that each warp turns at the end.
  room: max(STAGES * (BLOCK_M + BLOCK_N) * DEPTH_BYTES, 2 * threads * (WARP_N + 8))
constraints:
  - 64 <= threads <= 512
  - threads * (WARP_M * WARP_N / 32 + 64) <= 65536
  - min(BLOCK_M, BLOCK_N) * DEPTH_BYTES >= 16 * threads
  - room <= device_shared_bytes
block: [threads]
