name: pool2d
description: The maximum or the average of each window
extends: ../include/window.yaml
options:
  pooling: [max, average]
arguments:
  - {name: y, type: real, shape: [batch, channels, out_h, out_w], role: out}
reference: ../include/windows.py:pool2d
depth: taps
flops: batch * channels * out_h * out_w * taps
bytes: batch * channels * (height * width + out_h * out_w) * real_bytes
baselines:
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/window_baselines.py:pool2d"}

source: kernel.gpu
entry: slide
grid:
  - ceil_div(batch * channels * ceil_div(out_h, TILE) * ceil_div(out_w, number_width), group_items)
variants:
  - extends: ../include/window_simd.yaml
  - extends: ../include/window_gpu.yaml
