# For kernels that give each row to one work-group, with FOR_MY_ROWS.
dtypes: [float32, float64]
sizes: {rows: 8192, cols: 4096}
include: [../include]
fills_outputs: true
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
    defines: {ROWS: 1}
    grid: [rows]
