"""Saves a device's verdicts on a folder of kernels, so that the emulator's can be held to a card's.

    python benchmarks/verdicts.py save FOLDER card.json --device cuda:0 [--sanitize]
    python benchmarks/verdicts.py save FOLDER emulator.json --device emu:0
    python benchmarks/verdicts.py compare card.json emulator.json

`save` checks each kernel.yaml one level below FOLDER. It writes after each kernel, and goes on
from what the file has. With --sanitize it adds compute-sanitizer's verdicts.
`compare` needs no device. It exits 1 if the second file passes a kernel that the first fails,
or if no kernel has a verdict in both.
"""

import argparse
import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from harness import COMMAND

import gputool
from gputool.kernels import find_kernel
from gputool.profiles.storage import replace_file


def fail(problem):
    print(problem, file=sys.stderr)
    sys.exit(2)


def hash_of(folder):
    """It covers the headers and the modules that the kernel takes from elsewhere."""
    parts = [(folder / "kernel.yaml").read_text(errors="replace")]
    with contextlib.suppress(gputool.GputoolError):
        parts += [variant.trial_hash for variant in find_kernel(folder).variants.values()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def verdict_on(folder, device, sanitize):
    """With `sanitize`, only what compute-sanitizer found counts."""
    words = ["verify", folder, "--device", device, "--json", *["--sanitize"] * sanitize]
    # With a TMPDIR of its own, it does not wait for the others' lock on the device.
    with tempfile.TemporaryDirectory() as locks:
        environment = os.environ | {"TMPDIR": locks}
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, env=environment)
    result = json.loads(done.stdout or "{}")
    if "failures" not in result:
        return {"verdict": "unchecked", "reasons": [done.stderr.strip() or done.stdout]}
    failures = [
        f"{failure['kind']}: {failure['message'].splitlines()[0]}"
        for failure in result["failures"]
        if ("--sanitize" in failure["reproduce"]) == sanitize
    ]
    unchecked = [lost["reason"] for lost in result["unchecked"]]
    has_run = any(
        check["cases"] and (check["sanitizer"] or not sanitize) for check in result["checks"]
    )
    return {
        "verdict": "failed" if failures else "passed" if has_run and not unchecked else "unchecked",
        "reasons": failures or unchecked,
        "device": result["devices"].get(device),
        "emulated": bool(result["emulated"]),
    }


def save(arguments):
    file, judge = arguments.file, "compute-sanitizer" if arguments.sanitize else "device"
    saved = json.loads(file.read_text()) if file.exists() else {}
    folders = sorted(spec.parent for spec in arguments.folder.glob("*/kernel.yaml"))
    if not folders:
        fail(f"{arguments.folder} has no folder with a kernel.yaml.")
    for folder in folders:
        kernel = saved.get(folder.name, {})
        if kernel.get("asked", arguments.device) != arguments.device:
            fail(f"{file} has verdicts of {kernel['asked']}. Name another file.")
        if kernel.get("hash") != (current := hash_of(folder)):
            saved[folder.name] = {"hash": current, "asked": arguments.device}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        pending = {
            pool.submit(verdict_on, folder, arguments.device, arguments.sanitize): folder.name
            for folder in folders
            if saved[folder.name].get(judge, {}).get("verdict") in (None, "unchecked")
        }
        for done in as_completed(pending):
            saved[pending[done]][judge] = done.result()
            replace_file(file, json.dumps(saved, indent=1))
            print(f"{done.result()['verdict']:9} {pending[done]}", flush=True)
    counts = Counter(saved[folder.name][judge]["verdict"] for folder in folders)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return counts["unchecked"] == len(folders)


def overall(kernel):
    """A kernel fails if the device or compute-sanitizer failed it."""
    judged = [kernel[judge] for judge in ("device", "compute-sanitizer") if judge in kernel]
    failed = [judgement for judgement in judged if judgement["verdict"] == "failed"]
    return next(iter(failed), kernel.get("device", {"verdict": "unchecked", "reasons": []}))


def compare(arguments):
    first, second = (json.loads(file.read_text()) for file in (arguments.first, arguments.second))
    counts = Counter()
    for name in sorted(first.keys() & second.keys()):
        if first[name]["hash"] != second[name]["hash"]:
            print(f"{name}: left out, as its files differ")
            continue
        pair = overall(first[name]), overall(second[name])
        verdicts = tuple(judgement["verdict"] for judgement in pair)
        counts[verdicts] += 1
        if verdicts[0] != verdicts[1]:
            reasons = [reason for judgement in pair for reason in judgement["reasons"]]
            print(f"{name}: {verdicts[0]} in the first, {verdicts[1]} in the second")
            print("".join(f"    {reason}\n" for reason in reasons), end="")
    for (in_first, in_second), count in sorted(counts.items()):
        print(f"{count:4} {in_first} in {arguments.first} and {in_second} in {arguments.second}")
    return bool(counts["failed", "passed"]) or all("unchecked" in pair for pair in counts)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    saving, comparing = commands.add_parser("save"), commands.add_parser("compare")
    saving.add_argument("folder", type=Path)
    saving.add_argument("file", type=Path)
    saving.add_argument("--device", required=True)
    saving.add_argument("--sanitize", action="store_true")
    saving.add_argument("--jobs", type=int, default=max(1, os.cpu_count() // 4))
    saving.set_defaults(command=save)
    comparing.add_argument("first", type=Path)
    comparing.add_argument("second", type=Path)
    comparing.set_defaults(command=compare)
    arguments = parser.parse_args()
    try:
        return arguments.command(arguments)
    except (OSError, json.JSONDecodeError) as error:
        fail(error)


if __name__ == "__main__":
    sys.exit(main())
