name: activation
description: ReLU, GELU, sigmoid or tanh, element by element
extends: ../include/elementwise.yaml
dtypes: [float32, float64, bfloat16]
entry: activation
options:
  activation: [relu, gelu, sigmoid, tanh]
  in_place: [0, 1]
arguments:
  - {name: n, type: int64, value: n}
  - {name: x, type: real, shape: [n], role: in}
  - {name: out, type: real, shape: [n], role: out, in_place: {of: x, when: in_place}}
reference: ../include/activations.py:activate
flops: n
bytes: 2 * n * real_bytes
baselines:
  - {name: NumPy, backend: cpu, function: "../include/activations.py:with_arrays"}
  - {name: CuPy, backend: [cuda, hip], function: "../include/activations.py:with_arrays"}
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/activations.py:with_torch"}
