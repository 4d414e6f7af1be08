# The space of gemm_register_tiled.h.
suits: gpu
parameters:
  BLOCKS_PER_SM: [2, 1, 4]
  BLOCK_M: [128, 32, 64, 256]
  BLOCK_N: [128, 32, 64, 256]
  BLOCK_K: [8, 16, 32]
  THREAD_M: [8, 4, 16]
  THREAD_N: [8, 4, 16]
  WARP_ROWS: [4, 8]
derived:
  number_width: 1
  helper_threads: 128
  helper_items: 128
  threads: (BLOCK_M // THREAD_M) * (BLOCK_N // THREAD_N)
  element_bytes: max(real_bytes, 4)
  held_bytes: (THREAD_M * THREAD_N + (BLOCK_M + BLOCK_N) * BLOCK_K / threads) * element_bytes
constraints:
  - 64 <= threads <= 512
  - BLOCK_M % (WARP_ROWS * THREAD_M) == 0
  - BLOCK_N % (32 // WARP_ROWS * THREAD_N) == 0
  # Every work-item fetches the same number of quads, and they fit in its registers.
  - BLOCK_M * BLOCK_K % (4 * threads) == 0 and BLOCK_N * BLOCK_K % (4 * threads) == 0
  - 16 * threads >= max(BLOCK_M, BLOCK_N) * element_bytes
  - held_bytes <= 640
  # Only CUDA has this bound. An SM has 65,536 registers, and a thread needs about 48 besides.
  - BLOCKS_PER_SM == 1 or (device_capability and BLOCKS_PER_SM * threads * (held_bytes / 4 + 48) <= 65536)
  - 2 * BLOCK_K * (BLOCK_M + 4 + BLOCK_N) * element_bytes <= min(device_shared_bytes, 49152)
block: [threads]
