"""Graphs, and the capture of streams into one. A launch of a graph runs its branches as streams."""

import graphlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gputool.hosting.server.failures import CallFailed, require
from gputool.hosting.server.timeline import Clock, Stream, Timeline, join


class Work(NamedTuple):
    # As it follows `cudaGraphNodeType`.
    kind: str
    run: Callable[[Stream], None]


@dataclass(eq=False)
class Node:
    work: Work
    after: list["Node"]


@dataclass(eq=False)
class Graph:
    nodes: list[Node] = field(default_factory=list)

    def add(self, work: Work, after: Iterable[Node]) -> Node:
        self.nodes.append(node := Node(work, list(dict.fromkeys(after))))
        return node

    def copy(self) -> tuple["Graph", dict[Node, Node]]:
        """Also the copy of each node."""
        copies = {node: Node(node.work, []) for node in self.nodes}
        for node, copy in copies.items():
            copy.after = [copies[earlier] for earlier in node.after]
        return Graph(list(copies.values())), copies

    @property
    def shape(self) -> list[object]:
        places = {node: place for place, node in enumerate(self.nodes)}
        return [
            (node.work.kind, {places[earlier] for earlier in node.after}) for node in self.nodes
        ]


class Executable:
    def __init__(self, graph: Graph, timeline: Timeline) -> None:
        self._timeline = timeline
        self.graph, self.copies = graph.copy()
        try:
            self._order = list(
                graphlib.TopologicalSorter({n: n.after for n in self.graph.nodes}).static_order()
            )
        except graphlib.CycleError:
            raise CallFailed("InvalidValue", "the graph has a cycle") from None
        # A node goes on with the branch of one that it follows, if no other has done so.
        self._branches: dict[Node, Stream] = {}
        ends: set[Node] = set()
        for node in self._order:
            if earlier := next((each for each in node.after if each in ends), None):
                self._branches[node] = self._branches[earlier]
                ends.remove(earlier)
            else:
                name = f"branch {len(ends) + 1} of a graph"
                self._branches[node] = timeline.new_stream(name, is_blocking=False)
            ends.add(node)
        self._last_end: Clock = {}

    def launch(self, stream: Stream) -> None:
        timeline, start = self._timeline, self._last_end
        # Launches of one graph never overlap.
        join(start, timeline.clock_of(stream))
        clocks: dict[Node, Clock] = {}
        for node in self._order:
            branch = self._branches[node]
            for clock in [clocks[earlier] for earlier in node.after] or [start]:
                timeline.follow(branch, clock)
            node.work.run(branch)
            clocks[node] = branch.clock.copy()
        for clock in clocks.values():
            timeline.follow(stream, clock)
        self._last_end = stream.clock.copy()


@dataclass(eq=False)
class Capture:
    origin: Stream
    # Whether calls that wait for the whole device break it, and those of which thread.
    is_strict: bool
    thread: int
    graph: Graph = field(default_factory=Graph)
    is_broken: bool = False
    # For each stream that has joined it, the nodes that its next one follows.
    ends: dict[Stream, list[Node]] = field(default_factory=dict)

    def refuse(self, code: str, reason: str) -> CallFailed:
        self.is_broken = True
        return CallFailed(code, reason)

    def check_joined(self) -> None:
        reached, left = set[Node](), list(self.ends[self.origin])
        while left:
            if (node := left.pop()) not in reached:
                reached.add(node)
                left += node.after
        for stream, ends in self.ends.items():
            reason = (
                f"{self.origin.name} has not waited for what {stream.name} added to the capture"
            )
            require(reached.issuperset(ends), reason, "StreamCaptureUnjoined")
