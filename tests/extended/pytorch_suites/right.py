"""Each of these passes on a card, and must pass with no finding."""

import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.utils.checkpoint import checkpoint
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels import add_up, doubled, in_blocks, scale, tuned


def test_transfers_copy_and_each_tensor_knows_its_side():
    host = torch.arange(4.0)
    for card in (host.cuda(), host.to("cuda:0"), host.to(0), torch.as_tensor(host, device="cuda")):
        card += 1
        assert card.is_cuda and (card * 2).device == torch.device("cuda", 0) and card[1:].is_cuda
        assert card.cuda() is card and card.half().type() == "torch.cuda.HalfTensor"
        card.cpu().zero_()
        assert card.tolist() == [1, 2, 3, 4] and host.type_as(card).is_cuda
    others = (host * 2, torch.from_numpy(np.ones(2)), torch.Tensor([1]), host.pin_memory())
    assert host.tolist() == [0, 1, 2, 3] and all(each.is_cpu for each in others)
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda and torch.ones(1, device="meta").is_meta
    with pytest.raises(ValueError, match="cpu tensor"):
        doubled(host)


class Double(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(ctx, x):
        assert x.dtype == torch.float32
        return doubled(x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, dy):
        assert dy.is_cuda
        return doubled(dy.contiguous(), torch.empty(dy.shape, device="cuda"))


def test_training_with_autocast():
    model, scaler = torch.nn.Linear(8, 8).cuda(), torch.amp.GradScaler("cuda", init_scale=4)
    optimiser, x = torch.optim.AdamW(model.parameters()), torch.ones(4, 8, device="cuda")
    with torch.autocast("cuda"):
        y = model(x)
        assert y.dtype == torch.float16 and y.softmax(1).dtype == torch.float32
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
        loss = Double.apply(y).sum()
    scaler.scale(loss).backward()
    scaler.step(optimiser)
    assert model.bias.grad.is_cuda and model.bias.grad.tolist() == [8] * 8
    host = torch.ones(2, requires_grad=True)
    Double.apply(host.cuda()).sum().backward()
    assert host.grad.is_cpu and host.grad.tolist() == [2, 2]


def test_saving_loading_and_recomputing(tmp_path):
    torch.save([torch.ones(2), torch.ones(2, device="cuda")], file := tmp_path / "saved")
    for where, sides in ((None, [False, True]), ("cuda", [True, True]), ("cpu", [False, False])):
        assert [tensor.is_cuda for tensor in torch.load(file, map_location=where)] == sides
    x = torch.ones(8, device="cuda", requires_grad=True)
    y = checkpoint(lambda x: Double.apply(torch.dropout(x, 0.5, True)), x, use_reentrant=False)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_generators_streams_events_and_threads():
    draws = [
        torch.rand(3, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in "ab"
    ]
    stream, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(True) for _ in "ab")
    start.record()
    with torch.cuda.device(0), torch.cuda.stream(stream):
        results = [doubled(draws[0])]
    torch.cuda.current_stream().wait_stream(stream)
    end.record()
    results[0].record_stream(stream)
    assert torch.ones(1, device=torch.accelerator.current_accelerator()).is_cuda
    thread = threading.Thread(target=lambda: results.append(doubled(draws[1].to("cuda"))))
    thread.start(), thread.join(), torch.cuda.synchronize()
    assert torch.equal(*results) and start.elapsed_time(end) > 0


def test_an_operator_gets_the_kernel_of_its_tensors_side():
    operator = torch.library.custom_op(
        "suite::twice", doubled, mutates_args=(), device_types="cuda", schema="(Tensor x) -> Tensor"
    )
    operator.register_kernel("cpu", lambda x: x + 10)
    assert operator(torch.ones(2, device="cuda")).tolist() == [2, 2]
    if hasattr(torch.library, "get_kernel"):
        assert torch.ops.suite.twice(torch.ones(2)).tolist() == [11, 11]
    operator.register_fake(torch.empty_like)
    operator.register_autograd(lambda context, dy: operator(dy.contiguous()))
    torch.library.opcheck(operator, [torch.ones(2, device="cuda", requires_grad=True)])
    library = torch.library.Library("aten", "IMPL")
    library.impl("neg", lambda x: doubled(x), "CUDA")
    assert (-torch.ones(2, device="cuda")).tolist() == [2, 2]
    library._destroy()


def test_compiled_code():
    x = torch.randn(5, 40, device="cuda", requires_grad=True)
    y = torch.compile(lambda x: (x.sin() * 2).sum(1))(x)
    y.sum().backward()
    torch.testing.assert_close(y, (x.sin() * 2).sum(1))
    torch.testing.assert_close(x.grad, 2 * x.detach().cos())


@triton.jit
def gather_rows(table, pair, rows, BLOCK: tl.constexpr):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    values = tl.load(source + tl.arange(0, BLOCK)) + tl.load(pair[0]) * pair[1]
    rows.store([tl.program_id(0), 0], values[None, :])


def test_tables_of_pointers_tuples_and_descriptors():
    rows = [torch.full((16,), float(i), device="cuda") for i in range(3)]
    table = torch.tensor([row.data_ptr() for row in rows], device="cuda")
    y, pair = torch.empty(3, 16, device="cuda"), (torch.ones(1, device="cuda"), 5)
    gather_rows[(3,)](table, pair, TensorDescriptor.from_tensor(y, [1, 16]), BLOCK=16)
    assert y[:, 15].tolist() == [5, 6, 7]


def test_two_views_of_one_storage_and_work_in_place():
    x = torch.ones(200, device="cuda", dtype=torch.bfloat16)
    doubled(x[1:100], x[101:])
    assert doubled(x, x)[[100, 101]].tolist() == [2, 4]


def test_autotuning_that_resets_and_restores():
    x, total = torch.ones(300, device="cuda"), torch.zeros(1, device="cuda")
    tuned(add_up, reset_to_zero=["total"])[in_blocks(300)](x, total, 300)
    tuned(scale, restore_value=["x"])[in_blocks(300)](x, x, 300, 3.0)
    assert total.item() == 300 and x.eq(3).all()
    assert triton.testing.do_bench(lambda: doubled(x)) > 0
