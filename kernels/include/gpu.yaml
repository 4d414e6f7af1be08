# What every GPU variant that is built on pack.h starts from.
name: gpu
description: Neighbouring work-items move neighbouring packs
suits: gpu
parameters:
  THREADS: [256, 64, 128, 512, 1024]
  VECTOR_WIDTH: [4, 2, 1, 8]
constraints: ["VECTOR_WIDTH * real_bytes <= 16"]
derived: {on_cpu: 0}
block: [THREADS]
