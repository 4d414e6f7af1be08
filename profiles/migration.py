"""Carries the entries that a release stored over to today's hashes.

A catalogue variant's source may change between releases, so long as each of its configurations
still computes the same.
"""

from gputool.profiles.profile import Entry
from gputool.spec.model import KernelSpec

# The first digits of each variant's source hash in 0.1.0.
_RELEASED = """
    068a3d5950db 0707ee76e33c 0bf1c5aada47 0ed75bcdfe0f 0f0d55494c7d 14d99ac76de6 168803cb6978
    191ff36c2ab4 21993dad8bac 280e265287c0 2b419bbeb0aa 3171f0f68125 3a5a43ff584d 4586323f718e
    4825eca745bc 5a73c47afd1a 6468fad36aee 6da1a9df62c3 6f1310db57e6 7046a5673bba 70a6c852e469
    73e1430b7926 7b6ce9d4433b 812aa9d96dfa 83b18fec8534 86033cecd127 87a44c542985 8eda0d7c6e77
    9991f406327e 9b038c61f44a a4b714266872 a51280e16666 a9895dd15179 ac78dfdfb8c9 b17a7d7dc57c
    bab29c9da84b bac5a942a314 cde4d6119ee5 d687af89cf71 e179861be94d eb2611cc0e09 ec9f0834afb6
    f8a42d74d1ea fbe32f8f3aff fce644c57352 ff1410f21554
"""
# What a new parameter stands at in an older kernel, where that is not its first value.
_AS_BEFORE = {"BLOCKS_PER_SM": 1}


def migrated(entry: Entry, spec: KernelSpec) -> Entry:
    """`spec` is of the catalogue."""
    variant = spec.variants.get(entry.variant)
    if not variant or entry.source_hash.removeprefix("sha256:")[:12] not in _RELEASED.split():
        return entry
    added = {name: _AS_BEFORE.get(name, value) for name, value in variant.first_values.items()}
    return entry.model_copy(
        update={"source_hash": variant.source_hash, "parameters": added | entry.parameters}
    )


def with_todays_hash(entry: Entry, spec: KernelSpec) -> Entry:
    """For a kernel whose hash has come to cover more, such as the modules that it imports."""
    variant = spec.variants.get(entry.variant)
    if not variant or entry.source_hash != variant.released_source_hash:
        return entry
    return entry.model_copy(update={"source_hash": variant.source_hash})
