"""Which entry of a profile, or which library, a loaded kernel runs."""

import numpy as np
import pytest
from conftest import RIGHT, ROOT

import gputool
from gputool.kernels import find_kernel
from gputool.profiles import lookup
from gputool.profiles.merging import store_crossover, store_entries
from gputool.profiles.profile import (
    Crossover,
    DeviceRecord,
    Route,
    read_profile,
)

rng = np.random.default_rng(0)
A, B = rng.integers(-9, 9, (37, 19)).astype("f4"), rng.integers(-9, 9, (19, 45)).astype("f4")


@pytest.fixture
def stored(kernel, device, tmp_path):
    """A kernel, and a function that stores an entry for it."""
    keys = {"parameters": {"BLOCK": [1, 8, 64]}, "constraints": ["n % BLOCK == 0"]}
    folder = kernel(**keys)
    template = read_profile(ROOT / "tests/fixtures/format-1/profile.yaml").entries[0]

    def store(n, block, path=tmp_path / "p.yaml", **changes):
        fields = {"kernel": "twice", "path": "twice/kernel.yaml", "variant": "default"}
        fields |= {
            "sizes": {"n": n},
            "parameters": {"BLOCK": block},
            "device": DeviceRecord.of(device),
        }
        fields |= {"source_hash": find_kernel(folder).variants["default"].source_hash}
        store_entries(path, template.model_copy(update=fields | changes))

    return folder, store, lambda: kernel(RIGHT + " ", **keys)


def block_used(loaded, n):
    assert loaded(x=np.ones(n, "f4")).tolist() == [2] * n
    return loaded.last_call.parameters["BLOCK"]


def test_the_nearest_valid_entry_is_used(stored):
    folder, store, _ = stored
    store(64, 8)
    store(4096, 64)
    loaded = gputool.load(folder, "p.yaml", "opencl:0")
    assert [block_used(loaded, n) for n in (128, 2048, 2056)] == [8, 64, 8]


def test_a_stale_or_foreign_entry_warns_and_the_default_runs(stored, device):
    folder, store, edit = stored
    store(64, 8, device=DeviceRecord.of(device).model_copy(update={"name": "Another card"}))
    with pytest.warns(gputool.ProfileWarning, match="another device"):
        assert block_used(gputool.load(folder, "p.yaml", "opencl:0"), 64) == 1
    store(64, 8)
    edit()
    with pytest.warns(gputool.ProfileWarning, match="stale"):
        assert block_used(gputool.load(folder, "p.yaml", "opencl:0"), 64) == 1


def test_a_profile_cannot_add_code_to_a_kernel(stored):
    folder, store, _ = stored
    store(64, "8\n#error injected")
    with pytest.warns(gputool.ProfileWarning, match="not one of the values"):
        assert block_used(gputool.load(folder, "p.yaml", "opencl:0"), 64) == 1


def test_a_shipped_profile_is_found_for_its_model_of_device(stored, tmp_path, monkeypatch):
    folder, store, _ = stored
    store(64, 8)
    monkeypatch.setattr(lookup, "SHIPPED", tmp_path)
    assert block_used(gputool.load(folder, device="opencl:0"), 64) == 8


def test_routes_are_followed_and_can_be_seen(home):
    gemm = gputool.load("gemm")
    routes = [
        Route(sizes=dict.fromkeys("mnk", side), host_arrays=way, device_arrays="kernel")
        for side, way in ((2, "NumPy"), (32, "kernel"))
    ]
    home.mkdir()
    record = Crossover(
        kernel="gemm", device=DeviceRecord.of(gemm.device), dtype="float32", routes=routes
    )
    store_crossover(home / "profile.yaml", record)
    routed = gputool.load("gemm", route=True)
    for a, b, way in ((A[:2, :3], B[:3, :2], "NumPy"), (A, B, "kernel")):
        c = np.ones((len(a), b.shape[1]), "f4")
        assert np.array_equal(routed(a=a, b=b, c=c, alpha=3, beta=2), 3 * a @ b + 2)
        assert routed.last_route == way


@pytest.mark.parametrize(
    ("library", "reason"),
    [
        ("import absent_library", "absent_library is not installed"),
        ("def twice(**_):\n    raise NotImplementedError('odd sizes')", "odd sizes"),
    ],
)
def test_a_route_that_cannot_be_taken_falls_back_to_the_kernel(kernel, device, library, reason):
    folder = kernel(baselines=[{"name": "Fast", "backend": "cpu", "function": "fast.py:twice"}])
    (folder / "fast.py").write_text(library)
    routes = [Route(sizes={"n": 8}, host_arrays="Fast", device_arrays="kernel")]
    model = DeviceRecord.of(device)
    store_crossover(
        folder / "p.yaml", Crossover(kernel="twice", device=model, dtype="float32", routes=routes)
    )
    routed = gputool.load(folder, folder / "p.yaml", "opencl:0", route=True)
    with pytest.warns(gputool.ProfileWarning) as caught:
        assert routed(x=np.ones(7, "f4")).tolist() == [2] * 7
    assert reason in str(caught[0].message) and routed.last_route == "kernel"
    assert {warning.filename for warning in caught} == {__file__}
