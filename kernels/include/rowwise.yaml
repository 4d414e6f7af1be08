# For kernels that give each row to one work-group, with FOR_MY_ROWS.
dtypes: [float32, float64]
sizes: {rows: 8192, cols: 4096}
include: [../include]
fills_outputs: true
any_alignment: true
source: kernel.gpu
depth: cols
arguments:
  - {name: rows, type: int64, value: rows}
  - {name: cols, type: int64, value: cols}
variants:
  - extends: ../include/simd.yaml
    parameters:
      ROWS: [64, 1, 8, 512]
    grid: ["ceil_div(rows, ROWS)"]
  - extends: ../include/gpu.yaml
    parameters:
      ITEMS: [4, 1, 2, 8, 16]
    # What is held fits in the registers of a thread, and of an SM.
    constraints: ["ITEMS * VECTOR_WIDTH * max(real_bytes, 4) * max(THREADS, 256) <= 131072"]
    defines: {ROWS: 1}
    grid: [rows]
