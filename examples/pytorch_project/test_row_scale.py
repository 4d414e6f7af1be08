import pytest
import torch
from row_scale import RowScale

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("rows", "cols", "padding"), [(7, 300, 0), (1, 1, 0), (5, 33, 3)])
def test_results_and_gradients(rows, cols, padding):
    x = torch.randn(rows, cols + padding, device="cuda")[:, :cols].requires_grad_()
    weight = torch.randn(cols, device="cuda", requires_grad=True)
    dy = torch.randn(rows, cols, device="cuda")
    y, expected = RowScale.apply(x, weight), x * weight
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(
        torch.autograd.grad(y, (x, weight), dy), torch.autograd.grad(expected, (x, weight), dy)
    )
