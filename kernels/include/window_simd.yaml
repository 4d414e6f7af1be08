# The CPU variant of a kernel that is built on window.h.
name: simd
description: SIMD vectors along the rows of a tile
suits: cpu
language: opencl
defines: {SIMD: 1, THREADS: 1}
parameters:
  VECTOR_WIDTH: [8, 4, 16, 2]
  TILE: [4, 1, 2, 8]
  ITEMS: [256, 32]
derived:
  number_width: VECTOR_WIDTH
  group_items: ITEMS
constraints: ["16 <= VECTOR_WIDTH * real_bytes <= min(device_vector_bytes, 64)"]
block: [1]
