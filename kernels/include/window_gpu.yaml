# The GPU variant of a kernel that is built on window.h.
name: direct
description: One work-item for each pixel of a tile
suits: gpu
parameters:
  THREADS: [128, 64, 256]
  TILE: [4, 1, 2, 8]
defines: {ITEMS: 1}
derived:
  number_width: 1
  group_items: THREADS
block: [THREADS]
