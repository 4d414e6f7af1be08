# The space of gemm_warpgroups.h. A kernel adds its tensor maps, and its grid.
description: wgmma in warpgroups of its own, fed by TMA
suits: gpu
language: cuda
flags: [-arch=sm_90a]
requires:
  - device_capability == 90 and real_bytes == 2
  # A tensor map's rows are multiples of 16 bytes.
  - n % 8 == 0
  - k % 8 == 0
  # A place in a tensor is an int, and a tile may reach past the edge.
  - max(m, n, k) <= 2**31 - 512
parameters:
  BLOCK_M: [128, 64]
  BLOCK_N: [256, 128]
  STAGES: [4, 3, 6, 8]
  CLUSTER: [2, 1]
  BAND: [8, 4, 16]
derived:
  tiles_in_matrix: ceil_div(m, CLUSTER * BLOCK_M) * ceil_div(n, BLOCK_N)
  # To align them, the stages with their barriers, and the buffers of results.
  room: 1024 + STAGES * (128 * (BLOCK_M + BLOCK_N) + 16) + 256 * BLOCK_M
constraints: [room <= device_shared_bytes]
block: [128 + 2 * BLOCK_M]
cluster: [CLUSTER]
shared_memory: room
