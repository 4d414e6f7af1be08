"""The runtime and its libraries give the results that their manuals describe."""

import re

from running import PROGRAMS, built, gputool_run, of_severity

from gputool.devices.emulated.builds import toolchain
from gputool.emulator.architectures import DEFAULT_ARCHITECTURE
from gputool.hosting.cudart.toolkit import prepared_toolkit
from gputool.hosting.server.calls import HANDLERS, devices
from gputool.hosting.server.connection import Message, Request
from gputool.hosting.server.interface import Interface

CLIENT = PROGRAMS.parents[2] / "hosting/cudart/client"


def test_each_scenario_gets_its_own_results_with_no_alarm():
    names = re.findall(r"(?m)^SCENARIO\((\w+)\)", (PROGRAMS / "api.cu").read_text())
    script = "; ".join(f"{built('api')} {name}; echo {name} $?" for name in names)
    result = gputool_run("sh", "-c", script, expect=0)
    assert len(names) > 9 and result["stdout"].splitlines() == [f"{name} 0" for name in names]
    assert not of_severity(result, "warning")
    assert "not those that a card gives" in str(of_severity(result, "note"))


def test_the_headers_and_the_handlers_have_the_same_functions_and_attributes():
    interface = Interface(prepared_toolkit(toolchain()).interface)
    assert set(interface.names) == set(HANDLERS)
    fields = {name.lower() for name, _ in interface.ffi.typeof("struct cudaDeviceProp").fields}
    assert fields >= {name.lower() for name in devices.properties_of(DEFAULT_ARCHITECTURE)}
    for name in interface.ffi.typeof("enum cudaDeviceAttr").relements:
        field = devices.field_of(name)[0].lower()
        assert field in fields or f"{field}enabled" in fields, name


def test_both_ends_number_their_messages_alike():
    for enum, file in ((Message, "client.h"), (Request, "connection.cpp")):
        body = re.search(rf"enum {enum.__name__} [^}}]*", (CLIENT / file).read_text())[0]
        assert re.findall(r"\b([A-Z_]+),", body) == [member.name for member in sorted(enum)]
