# What every SIMD variant for CPU devices starts from.
name: simd
description: One thread for each chunk, in SIMD vectors
suits: cpu
language: opencl
defines: {SIMD: 1, THREADS: 1}
parameters:
  VECTOR_WIDTH: [8, 4, 16, 2]
constraints: ["VECTOR_WIDTH * max(real_bytes, 4) == min(device_vector_bytes, 64)"]
derived: {on_cpu: 1}
block: [1]
