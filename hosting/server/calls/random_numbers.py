"""cuRAND's generators for the host, drawn by NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputool.hosting.server.calls.operands import Library, vector
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import require
from gputool.hosting.server.process import Process

REMARK = "cuRAND's numbers had the right distributions, but were not those that a card gives"


@dataclass
class Generator:
    is_for_the_host: bool
    library: Library = field(default_factory=Library)
    seed: int = 0
    offset: int = 0
    # None until it is first used with this seed and offset.
    source: np.random.Generator | None = None


@handles("curandCreateGenerator", "curandCreateGeneratorHost")
def create(process: Process, result: int, kind: int) -> None:
    process.reporter.remark("library", REMARK)
    process.host.put_word(result, process.handle_for(Generator(process.call.name.endswith("Host"))))


@handles("curandDestroyGenerator")
def destroy(process: Process, handle: int) -> None:
    process.destroy(handle, Generator, "generator")


@handles("curandSetStream")
def set_stream(process: Process, handle: int, stream: int) -> None:
    process.held(handle, Generator, "generator").library.stream = stream


@handles("curandSetPseudoRandomGeneratorSeed")
def set_seed(process: Process, handle: int, seed: int) -> None:
    generator = process.held(handle, Generator, "generator")
    generator.seed, generator.source = seed, None


@handles("curandSetGeneratorOffset")
def set_offset(process: Process, handle: int, offset: int) -> None:
    generator = process.held(handle, Generator, "generator")
    generator.offset, generator.source = offset, None


@handles("curandGenerateSeeds")
def start(process: Process, handle: int) -> None:
    process.held(handle, Generator, "generator")


def _generate(
    process: Process,
    handle: int,
    address: int,
    count: int,
    draw: Callable[[np.random.Generator], Any],
) -> None:
    generator, name = process.held(handle, Generator, "generator"), process.call.name
    dtype = np.dtype(
        "f8" if name.endswith("Double") else "f4" if name.endswith(("Uniform", "Normal")) else "u4"
    )
    source = generator.source or np.random.Generator(
        np.random.PCG64(generator.seed).advance(generator.offset)
    )
    generator.source = source
    if generator.is_for_the_host:
        process.host.write(address, draw(source).astype(dtype).tobytes())
    else:
        numbers = vector("the result", address, dtype, count, 1)
        generator.library.submit(process, lambda operands: operands.write(numbers, draw(source)))


@handles("curandGenerate")
def bits(process: Process, handle: int, address: int, count: int) -> None:
    _generate(
        process, handle, address, count, lambda source: source.bit_generator.random_raw(count) >> 32
    )


@handles("curandGenerateUniform", "curandGenerateUniformDouble")
def uniform(process: Process, handle: int, address: int, count: int) -> None:
    """Above 0, and up to 1."""
    _generate(process, handle, address, count, lambda source: 1 - source.random(count))


@handles("curandGenerateNormal", "curandGenerateNormalDouble")
@handles("curandGenerateLogNormal", "curandGenerateLogNormalDouble")
def normal(
    process: Process, handle: int, address: int, count: int, mean: float, deviation: float
) -> None:
    require(count % 2 == 0, f"normal numbers come in pairs, and it asks for {count}")
    shaped: Callable[[Any], Any] = np.exp if "Log" in process.call.name else np.asarray
    _generate(
        process,
        handle,
        address,
        count,
        lambda source: shaped(mean + deviation * source.standard_normal(count)),
    )


@handles("curandGeneratePoisson")
def poisson(process: Process, handle: int, address: int, count: int, mean: float) -> None:
    require(0 < mean <= 400_000, f"the mean is {mean}, and must be above 0 and up to 400,000")
    _generate(process, handle, address, count, lambda source: source.poisson(mean, count))
