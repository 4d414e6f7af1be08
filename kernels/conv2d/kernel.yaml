name: conv2d
description: Convolution of NCHW images, with stride, padding and dilation for each axis
extends: ../include/window.yaml
sizes:
  filters: 64
  # Variants that need more scratch memory than this are left out.
  scratch_mib: {default: 256, min: 0, optional: true, verify_up_to: 256}
derived:
  per_filter: channels * taps
  pixels: out_h * out_w
  patches: batch * ceil_div(out_h, 2) * ceil_div(out_w, 2)
  scratch_elements: scratch_mib * 2**20 // real_bytes
arguments:
  - {name: filters, type: int64, value: filters}
  - {name: weights, type: real, shape: [filters, channels, window_h, window_w], role: in}
  - {name: y, type: real, shape: [batch, filters, out_h, out_w], role: out}
reference: ../include/windows.py:conv2d
depth: per_filter
flops: 2 * batch * filters * pixels * per_filter
bytes: (batch * (channels * height * width + filters * pixels) + filters * per_filter) * real_bytes
baselines:
  - {name: PyTorch, backend: [cpu, cuda], function: "../include/window_baselines.py:conv2d"}

variants:
  - name: padded
    description: Direct, in SIMD registers, over a padded copy of the image
    extends: ../include/simd.yaml
    source: padded.gpu
    parameters:
      TILE_M: [4, 6, 8, 12]
      TILE_VECTORS: [3, 2, 4]
      RUNS: [16, 4, 64]
    derived:
      plane_h: out_h + (reach_h - 1) // stride_h
      plane_w: out_w + (reach_w - 1) // stride_w
      planes: batch * channels * stride_h * stride_w
      run: TILE_VECTORS * VECTOR_WIDTH
    constraints:
      - 12 <= (TILE_M + 1) * TILE_VECTORS + 1 <= 16 + 16 * (VECTOR_WIDTH * real_bytes != 32)
    scalars:
      - {name: plane_h, type: int64, value: plane_h}
      - {name: plane_w, type: int64, value: plane_w}
    scratch:
      - {name: padded, type: real, shape: [planes * plane_h * plane_w + run]}
      - {name: arranged, type: real, shape: ["ceil_div(filters, TILE_M)", per_filter, TILE_M]}
      - {name: offsets, type: int64, shape: [per_filter]}
    launches:
      - entry: pad_image
        arguments:
          - &geometry [batch, channels, height, width, out_h, out_w, window_h, window_w,
                       stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w]
          - x
          - &layout [filters, plane_h, plane_w]
          - padded
        grid: [planes]
      - entry: arrange_weights
        arguments: [*geometry, *layout, weights, arranged, offsets]
        grid: ["ceil_div(filters, TILE_M)"]
      - entry: conv2d_padded
        arguments: [*geometry, *layout, padded, arranged, offsets, y]
        grid: ["batch * ceil_div((out_h - 1) * plane_w + out_w, RUNS * run)"]

  - name: packed_im2col
    extends: ../include/gemm_packed.yaml
    <<: &im2col
      description: The windows copied into columns, then GEMM
      source: im2col.gpu
      requires: [batch * per_filter * pixels <= scratch_elements]
      scalars:
        - {name: pixels, type: int64, value: pixels}
        - {name: per_filter, type: int64, value: per_filter}
        - {name: same_weights, type: int64, value: 0}
      scratch:
        - {name: columns, type: real, shape: [batch, per_filter, pixels]}
      launches:
        - entry: unfold
          arguments: [*geometry, x, columns]
          block: [helper_threads]
          grid: ["ceil_div(batch * per_filter * out_h * ceil_div(out_w, number_width), helper_items)"]
        - entry: multiply
          arguments: [filters, pixels, per_filter, same_weights, weights, columns, y]
          grid: ["batch * ceil_div(filters, BLOCK_M) * ceil_div(pixels, BLOCK_N)"]

  - name: im2col
    extends: ../include/gemm_register_tiled.yaml
    <<: *im2col

  - name: direct
    extends: ../include/window_gpu.yaml
    source: direct.gpu
    entry: conv2d_direct
    grid: ["ceil_div(batch * ceil_div(filters, TILE) * pixels, THREADS)"]

  - name: winograd
    description: Winograd's F(2x2, 3x3), with 16 GEMMs
    extends: ../include/gemm_register_tiled.yaml
    source: winograd.gpu
    requires:
      - window_h == 3 and window_w == 3
      - stride_h == 1 and stride_w == 1
      - dilation_h == 1 and dilation_w == 1
      - 16 * (filters * channels + (filters + channels) * patches) <= scratch_elements
    tolerance:
      normwise: true
      reason: Its transforms mix pixels and weights that a result does not depend on.
    # For the same reason, an infinity turns its neighbours into NaN.
    finite_only: true
    scalars:
      - {name: patches, type: int64, value: patches}
      - {name: weights_step, type: int64, value: filters * channels}
    scratch:
      - {name: spread_filters, type: real, shape: [16, filters, channels]}
      - {name: spread_image, type: real, shape: [16, channels, patches]}
      - {name: products, type: real, shape: [16, filters, patches]}
    launches:
      - entry: transform_filters
        arguments: [filters, channels, weights, spread_filters]
        block: [helper_threads]
        grid: ["ceil_div(filters * channels, helper_items)"]
      - entry: transform_image
        arguments: [*geometry, x, spread_image]
        block: [helper_threads]
        grid: ["ceil_div(channels * patches, helper_items)"]
      - entry: multiply
        arguments: [filters, patches, channels, weights_step, spread_filters, spread_image, products]
        grid: ["16 * ceil_div(filters, BLOCK_M) * ceil_div(patches, BLOCK_N)"]
      - entry: transform_results
        arguments: [*geometry, filters, products, y]
        block: [helper_threads]
        grid: ["ceil_div(filters * patches, helper_items)"]
