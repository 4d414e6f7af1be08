"""Findings about a library that hides another. Every rule is a pure function of the facts."""

import shlex

from gputool.diagnostics.facts import Facts
from gputool.diagnostics.finding import Finding, Findings, Severity, brief
from gputool.diagnostics.libstdcxx import TOO_OLD
from gputool.diagnostics.linker import CACHE, Shadowing


def shadow_evidence(shadowing: Shadowing) -> str:
    return "\n".join(
        f"loaded {shadow.loaded}, through {shadow.route}\nexpected {shadow.expected}"
        for shadow in shadowing.shadows
    )


def shadow_remedy(shadowing: Shadowing) -> str:
    command = " && ".join(
        f"export {name}={shlex.quote(value)}" if value else f"unset {name}"
        for name, value in shadowing.environment.items()
    )
    if any(shadow.route == CACHE for shadow in shadowing.shadows):
        command += "  # or take the loaded file's folder out of /etc/ld.so.conf.d, and run ldconfig"
    return command


def hidden_wheels(facts: Facts) -> Findings:
    for framework, probe in facts.probed:
        if not (shadowing := probe.shadowing):
            continue
        names = ", ".join(shadow.expected.rpartition("/")[2] for shadow in shadowing.shadows)
        message = f"{framework} loads {names} from outside its wheels"
        evidence = shadow_evidence(shadowing)
        if probe.shadowing_is_cause:
            message += ", and fails for that reason."
            evidence += f"\n{brief(probe.start.complaint)}"
        else:
            message += ". A mix of versions can fail at a later call."
        severity: Severity = "error" if probe.shadowing_is_cause else "warning"
        yield Finding(
            "library-shadowed", severity, message, evidence.strip(), shadow_remedy(shadowing)
        )


def old_libstdcxx(facts: Facts) -> Findings:
    if not (old := facts.old_libstdcxx):
        return
    message = f"The libstdc++ that was loaded is too old: it lacks {', '.join(old.wanted)}."
    if old.shadowing:
        message += " It hides a newer one."
        evidence, remedy = shadow_evidence(old.shadowing), shadow_remedy(old.shadowing)
    else:
        evidence = f"loaded {old.loaded}; no newer one was found"
        remedy = "sudo apt-get install --only-upgrade libstdc++6  # or install a newer GCC's"
        if old.conda_prefix:
            prefix = shlex.quote(old.conda_prefix)
            remedy = f"conda update -p {prefix} -c conda-forge libstdcxx-ng"
    evidence += "".join(f"\n{user} needs {version}" for version, user in old.wanted.items())
    yield Finding("libstdcxx-too-old", "error", message, evidence, remedy)


def libstdcxx_explains(facts: Facts, error: str | None) -> bool:
    return bool(facts.old_libstdcxx and TOO_OLD.search(error or ""))
