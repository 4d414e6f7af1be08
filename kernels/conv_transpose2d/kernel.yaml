name: conv_transpose2d
description: Transposed convolution, the adjoint of conv2d
extends: ../include/window.yaml
sizes:
  filters: 64
  # Variants that need more scratch memory than this are left out.
  scratch_mib: {default: 256, min: 0, optional: true, verify_up_to: 256}
derived:
  out_h: (height - 1) * stride_h + reach_h - 2 * pad_h
  out_w: (width - 1) * stride_w + reach_w - 2 * pad_w
  pixels: height * width
  per_channel: filters * taps
  # An output row is split into stride_w phases, each of which the same taps reach.
  phase_rows: out_h * stride_w
  phase_w: ceil_div(out_w, stride_w)
arguments:
  - {name: filters, type: int64, value: filters}
  - {name: weights, type: real, shape: [channels, filters, window_h, window_w], role: in}
  - {name: y, type: real, shape: [batch, filters, out_h, out_w], role: out}
reference: ../include/windows.py:conv_transpose2d
depth: channels * taps
flops: 2 * batch * channels * filters * height * width * taps
bytes: batch * (channels * height * width + filters * out_h * out_w) * real_bytes
baselines:
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/window_baselines.py:conv_transpose2d"}

variants:
  - name: packed_col2im
    extends: ../include/gemm_packed.yaml
    <<: &col2im
      description: GEMM, then the parts of each pixel summed
      source: col2im.gpu
      requires: [batch * per_channel * pixels * real_bytes <= scratch_mib * 2**20]
      scalars:
        - {name: pixels, type: int64, value: pixels}
        - {name: per_channel, type: int64, value: per_channel}
        - {name: same_weights, type: int64, value: 0}
      scratch:
        - {name: parts, type: real, shape: [batch, per_channel, pixels]}
      launches:
        - entry: multiply
          arguments: [per_channel, pixels, channels, same_weights, weights, x, parts]
          grid: ["batch * ceil_div(per_channel, BLOCK_M) * ceil_div(pixels, BLOCK_N)"]
        - entry: fold
          arguments: [batch, channels, height, width, out_h, out_w, window_h, window_w, stride_h,
                      stride_w, pad_h, pad_w, dilation_h, dilation_w, filters, parts, y]
          block: [helper_threads]
          grid: ["ceil_div(batch * filters * phase_rows * ceil_div(phase_w, number_width), helper_items)"]

  - name: col2im
    extends: ../include/gemm_register_tiled.yaml
    <<: *col2im

  - extends: ../include/window_simd.yaml
    <<: &gather
      source: gather.gpu
      entry: conv_transpose2d
      grid:
        - >-
          ceil_div(batch * ceil_div(filters, TILE) * phase_rows * ceil_div(phase_w, number_width),
          group_items)

  - extends: ../include/window_gpu.yaml
    <<: *gather
