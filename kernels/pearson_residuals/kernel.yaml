name: pearson_residuals
description: (x - mu) / sqrt(mu + mu^2 / theta), clipped, and 0 where mu is 0
extends: ../include/elementwise.yaml
entry: pearson_residuals
parameters:
  RSQRT: [0, 1]
arguments:
  - {name: n, type: int64, value: n}
  - {name: theta, type: real, value: [100.0, 0.5]}
  - {name: clip, type: real, value: [10.0, 2.0]}
  - {name: x, type: real, shape: [n], role: in}
  - {name: mu, type: real, shape: [n], role: in, range: [0, 1000]}
  - {name: out, type: real, shape: [n], role: out}
reference: reference.py:pearson_residuals
flops: 8 * n
bytes: 3 * n * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "baselines.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "baselines.py:with_cupy"}
