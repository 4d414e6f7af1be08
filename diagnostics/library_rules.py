"""Findings about CPU libraries. Every rule is a pure function of the facts."""

from pathlib import Path

from gputool.diagnostics.blas import REFERENCE
from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings
from gputool.diagnostics.shadow_rules import libstdcxx_explains

# OpenBLAS's kernels for each level, lowest first. All its other x86 kernels use SSE.
_CORE_TYPES = {
    "AVX": ("sandybridge", "bulldozer", "piledriver", "steamroller"),
    "AVX2": ("haswell", "zen", "excavator"),
    "AVX-512": ("skylakex", "cooperlake", "sapphirerapids"),
}
_THREAD_VARIABLES = {
    "OpenBLAS": "OPENBLAS_NUM_THREADS",
    "MKL": "MKL_NUM_THREADS",
    "BLIS": "BLIS_NUM_THREADS",
}


def broken_blas(facts: Facts) -> Findings:
    for library in facts.blas:
        if library.works is False and not libstdcxx_explains(facts, library.problem):
            yield Finding(
                "blas-broken",
                "error" if library.used_by else "warning",
                f"{library.path} failed a test GEMM.",
                library.problem or "",
                "Reinstall or remove that library. If OPENBLAS_CORETYPE is set, unset it.",
            )


def core_types(facts: Facts) -> Findings:
    levels = list(_CORE_TYPES)
    if facts.host.simd not in levels:
        return
    enough = [
        core for level in levels[levels.index(facts.host.simd) :] for core in _CORE_TYPES[level]
    ]
    slow = [
        library
        for library in facts.blas
        if library.name == "OpenBLAS"
        and library.core_type
        and library.core_type.lower() not in enough
    ]
    if slow:
        forced = facts.environment.get("OPENBLAS_CORETYPE")
        best = _CORE_TYPES[facts.host.simd][0].capitalize().replace("ex", "eX")
        yield Finding(
            "openblas-core-type",
            "warning",
            f"OpenBLAS uses its {slow[0].core_type} kernels on a CPU that has {facts.host.simd}.",
            f"OPENBLAS_CORETYPE={forced}"
            if forced
            else ", ".join(library.path for library in slow),
            "unset OPENBLAS_CORETYPE"
            if forced
            else f"export OPENBLAS_CORETYPE={best}  # or upgrade it",
        )


def thread_counts(facts: Facts) -> Findings:
    host, allowed = facts.host, facts.host.allowed_cores
    over = [library for library in facts.blas if (library.threads or 0) > allowed]
    if over:
        variables = dict.fromkeys(_THREAD_VARIABLES.get(x.name, "OMP_NUM_THREADS") for x in over)
        yield Finding(
            "blas-threads-over-quota",
            "warning",
            f"{over[0].name} starts {over[0].threads} threads, but only {allowed} can run at once.",
            f"affinity {host.affinity_cores}, cgroup quota {host.quota_cores or 'none'}",
            "export " + " ".join(f"{variable}={allowed}" for variable in variables),
        )


def numpy_on_reference(facts: Facts) -> Findings:
    for library in facts.blas:
        if library.name == REFERENCE and "NumPy" in library.used_by:
            yield Finding(
                "numpy-reference-blas",
                "warning",
                "NumPy uses the reference BLAS, which is many times slower than any other.",
                library.path,
                "pip install --force-reinstall --only-binary numpy numpy  # or install OpenBLAS",
            )


def openmp_runtimes(facts: Facts) -> Findings:
    """Two makers' runtimes in one process fight over the cores, and can deadlock."""

    def makers(paths: list[str]) -> set[str]:
        return {Path(path).name.partition(".")[0].partition("-")[0] for path in paths}

    loaded = list(facts.openmp)
    possible = list(dict.fromkeys([*loaded, *(path for x in facts.blas for path in x.openmp)]))
    if len(makers(possible)) > 1:
        together = len(makers(loaded)) > 1
        yield Finding(
            "openmp-conflict",
            "warning" if together else "info",
            "NumPy and SciPy load two OpenMP runtimes."
            if together
            else "The BLAS libraries here use two OpenMP runtimes.",
            ", ".join(possible),
            "export MKL_THREADING_LAYER=GNU  # or install builds that share one runtime",
        )


RULES = (broken_blas, core_types, thread_counts, numpy_on_reference, openmp_runtimes)
