"""Stream capture, and graphs that are built node by node."""

from gputool.emulator.errors import Unsupported
from gputool.hosting.server.calls.copies import copying, copying_box, filling
from gputool.hosting.server.calls.launches import extents_of, launching
from gputool.hosting.server.calls.streams import calling_back
from gputool.hosting.server.calls.table import handles
from gputool.hosting.server.failures import Declined, require
from gputool.hosting.server.graphs import Capture, Executable, Graph, Node, Work
from gputool.hosting.server.process import Process
from gputool.hosting.server.transfers import Rows

RELAXED = 2
# Every call that adds a node starts with so many arguments: its result, graph and dependencies.
PLACE = 4


@handles("cudaStreamBeginCapture")
def begin_capture(process: Process, handle: int, mode: int) -> None:
    stream = process.stream(handle)
    require(
        stream is not process.timeline.legacy,
        "the default stream cannot be captured",
        "StreamCaptureUnsupported",
    )
    require(
        stream not in process.captures, f"{stream.name} is being captured already", "IllegalState"
    )
    process.captures[stream] = Capture(stream, mode != RELAXED, process.thread, ends={stream: []})


@handles("cudaStreamEndCapture")
def end_capture(process: Process, handle: int, result: int) -> None:
    stream = process.stream(handle)
    require(stream in process.captures, f"{stream.name} is not being captured", "IllegalState")
    capture = process.captures[stream]
    require(
        capture.origin is stream,
        f"the capture began in {capture.origin.name}",
        "StreamCaptureUnmatched",
    )
    for member in capture.ends:
        del process.captures[member]
    process.host.put_word(result, 0)
    require(
        not capture.is_broken, "an earlier call has broken the capture", "StreamCaptureInvalidated"
    )
    capture.check_joined()
    process.host.put_word(result, process.handle_for(capture.graph))


@handles("cudaStreamIsCapturing")
def is_capturing(process: Process, handle: int, result: int) -> None:
    capture = process.captures.get(process.stream(handle))
    process.host.put(result, "int", 1 + capture.is_broken if capture else 0)


@handles("cudaGraphCreate")
def create(process: Process, result: int, flags: int) -> None:
    process.host.put_word(result, process.handle_for(Graph()))


@handles("cudaGraphClone")
def clone(process: Process, result: int, graph: int) -> None:
    process.host.put_word(result, process.handle_for(process.held(graph, Graph, "graph").copy()[0]))


@handles("cudaGraphDestroy")
def destroy(process: Process, graph: int) -> None:
    process.destroy(graph, Graph, "graph")


def _nodes(process: Process, handles: int, count: int) -> list[Node]:
    return [process.held(handle, Node, "node") for handle in process.host.words(handles, count)]


def _handle_of(process: Process, node: Node) -> int:
    if node not in process.kept:
        process.kept[node] = process.handle_for(node)
    return process.kept[node]


def _add(process: Process, place: tuple[int, ...], work: Work) -> None:
    result, handle, dependencies, count = place[:PLACE]
    graph, after = process.held(handle, Graph, "graph"), _nodes(process, dependencies, count)
    process.host.put_word(result, _handle_of(process, graph.add(work, after)))


def _kernel_work(process: Process, parameters: int) -> Work:
    owner, number = process.host.get(parameters, "struct cudaKernelNodeParams"), process.host.number
    how = owner[0]
    if how.extra:
        raise Unsupported("a kernel node's `extra` arguments")
    geometry = (extents_of(how.gridDim), extents_of(how.blockDim), how.sharedMemBytes)
    return launching(process, number(how.func), *geometry, number(how.kernelParams))


@handles("cudaGraphAddKernelNode")
def add_kernel(process: Process, *arguments: int) -> None:
    _add(process, arguments, _kernel_work(process, arguments[PLACE]))


@handles("cudaGraphAddMemcpyNode")
def add_copy(process: Process, *arguments: int) -> None:
    _add(process, arguments, copying_box(process, arguments[PLACE]))


@handles("cudaGraphAddMemcpyNode1D")
def add_linear_copy(process: Process, *arguments: int) -> None:
    target, source, nbytes, kind = arguments[PLACE:]
    _add(process, arguments, copying(process, Rows(target, nbytes), Rows(source, nbytes), kind))


@handles("cudaGraphAddMemsetNode")
def add_fill(process: Process, *arguments: int) -> None:
    owner = process.host.get(arguments[PLACE], "struct cudaMemsetParams")
    how, size = owner[0], owner[0].elementSize
    require(size in (1, 2, 4), f"an element has 1, 2 or 4 bytes, not {size}")
    rows = Rows(process.host.number(how.dst), how.width * size, how.height, how.pitch)
    _add(process, arguments, filling(process, rows, how.value.to_bytes(4, "little")[:size]))


@handles("cudaGraphAddHostNode")
def add_function(process: Process, *arguments: int) -> None:
    _add(process, arguments, calling_back(process, *process.host.words(arguments[PLACE], 2)))


@handles("cudaGraphAddChildGraphNode")
def add_child(process: Process, *arguments: int) -> None:
    child = Executable(process.held(arguments[PLACE], Graph, "child graph"), process.timeline)
    _add(process, arguments, Work("Graph", child.launch))


@handles("cudaGraphAddEmptyNode")
def add_empty(process: Process, *arguments: int) -> None:
    _add(process, arguments, Work("Empty", lambda stream: None))


@handles("cudaGraphAddDependencies")
def add_dependencies(process: Process, handle: int, earlier: int, later: int, count: int) -> None:
    process.held(handle, Graph, "graph")
    for first, second in zip(
        _nodes(process, earlier, count), _nodes(process, later, count), strict=True
    ):
        require(first not in second.after, "the graph has that dependency already")
        second.after.append(first)


@handles("cudaGraphGetNodes", "cudaGraphGetRootNodes")
def list_nodes(process: Process, graph: int, result: int, count: int) -> None:
    only_roots = "Root" in process.call.name
    nodes = [
        node
        for node in process.held(graph, Graph, "graph").nodes
        if not (only_roots and node.after)
    ]
    if result:
        nodes = nodes[: process.host.words(count, 1)[0]]
        for i, node in enumerate(nodes):
            process.host.put_word(result + 8 * i, _handle_of(process, node))
    process.host.put_word(count, len(nodes))


@handles("cudaGraphNodeGetType")
def node_type(process: Process, node: int, result: int) -> None:
    kind = process.held(node, Node, "node").work.kind
    process.host.put(result, "int", process.interface.number(f"cudaGraphNodeType{kind}"))


@handles("cudaGraphKernelNodeSetParams")
def set_kernel(process: Process, node: int, parameters: int) -> None:
    process.held(node, Node, "node").work = _kernel_work(process, parameters)


@handles("cudaGraphInstantiate", "cudaGraphInstantiateWithFlags")
def instantiate(process: Process, result: int, graph: int, flags: int) -> None:
    executable = Executable(process.held(graph, Graph, "graph"), process.timeline)
    process.host.put_word(result, process.handle_for(executable))


@handles("cudaGraphExecKernelNodeSetParams")
def set_instantiated_kernel(
    process: Process, executable: int, handle: int, parameters: int
) -> None:
    copies, node = (
        process.held(executable, Executable, "graph").copies,
        process.held(handle, Node, "node"),
    )
    require(node in copies, "the node is not of the graph that was instantiated")
    copies[node].work = _kernel_work(process, parameters)


@handles("cudaGraphExecUpdate")
def update(process: Process, executable: int, handle: int, result: int) -> None:
    old, new = (
        process.held(executable, Executable, "graph").graph,
        process.held(handle, Graph, "graph"),
    )
    fits = old.shape == new.shape
    outcome = process.interface.number(
        f"cudaGraphExecUpdate{'Success' if fits else 'ErrorTopologyChanged'}"
    )
    process.host.put(result, "cudaGraphExecUpdateResultInfo", {"result": outcome})
    if not fits:
        raise Declined("GraphExecUpdateFailure", "the new graph has other nodes or dependencies")
    for node, other in zip(old.nodes, new.nodes, strict=True):
        node.work = other.work


@handles("cudaGraphUpload")
def upload(process: Process, executable: int, stream: int) -> None:
    process.held(executable, Executable, "graph")
    process.stream(stream)


@handles("cudaGraphLaunch")
def launch(process: Process, executable: int, stream: int) -> None:
    process.submit(
        process.stream(stream), Work("Graph", process.held(executable, Executable, "graph").launch)
    )


@handles("cudaGraphExecDestroy")
def destroy_executable(process: Process, executable: int) -> None:
    process.destroy(executable, Executable, "graph")
