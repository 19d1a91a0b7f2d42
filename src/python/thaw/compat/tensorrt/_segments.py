"""Groups nodes into the largest segments that can each be one op."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from ._graphs import Port, post_order
from ._topology import Topology

_IN_CONTROL_FLOW = "steers a loop or a condition that holds a node which stays"
_SHARES_HANDLE = "shares a variable, a table, a list or a dataset with a node that stays"
_AROUND_NODE = "is part of a loop, a condition or a list that must wait for a node which stays"


def find_segments(
    topology: Topology, staying: Mapping[str, str], users: Mapping[str, Hashable]
) -> tuple[list[list[str]], dict[str, str]]:
    """The segments, and why each other node is in none. Constants that engines can copy are in neither.

    `staying` has the nodes that are known to stay. Those of a segment have equal `users`.
    """
    reasons = dict(staying)
    while True:
        broken = _spread(topology, reasons)
        groups = _Groups(topology, reasons)
        groups.join_inseparable(broken)
        entangled = groups.close_cycles()
        if not entangled:
            break
        reasons.update(dict.fromkeys(entangled, _AROUND_NODE))

    def kind(name: str) -> Hashable:
        context = frozenset(tag for tag in topology.contexts[name] if tag[0] in broken)
        return context, users.get(name)

    groups.join_alike(
        {group: kind(members[-1]) for group, members in groups.members.items() if group not in reasons}
    )
    position = {name: i for i, name in enumerate(topology.order)}
    segments = [
        sorted(members, key=position.__getitem__)
        for group, members in groups.members.items()
        if group not in reasons
    ]
    return sorted(segments, key=lambda segment: position[segment[0]]), reasons


def _spread(topology: Topology, reasons: dict[str, str]) -> set[str | Port]:
    """Adds the nodes that cannot be parted from those that stay. Gives their loops and conditions."""
    owners = defaultdict(list)
    for name, constructs in topology.owned.items():
        for construct in constructs:
            owners[construct].append(name)
    broken: set[str | Port] = set()
    pending = list(reasons)
    while pending:
        name = pending.pop()
        constructs = ({tag[0] for tag in topology.contexts[name]} | topology.owned[name]) - broken
        broken |= constructs
        found = {owner: _IN_CONTROL_FLOW for construct in constructs for owner in owners[construct]}
        edges = [(port.node, port) for port in topology.inputs[name]] + topology.readers[name]
        found |= {other: _SHARES_HANDLE for other, port in edges if topology.is_opaque(port)}
        for other in found.keys() - reasons.keys():
            reasons[other] = found[other]
            pending.append(other)
    return broken


class _Groups:
    """A partition of the nodes, with the edges between its groups. Each has the name of a member."""

    def __init__(self, topology: Topology, reasons: Mapping[str, str]) -> None:
        self._topology, self._reasons = topology, reasons
        names = [name for name in topology.order if name in reasons or not topology.is_free_constant(name)]
        self.members = {name: [name] for name in names}
        self._group = {name: name for name in names}
        self._before: dict[str, set[str]] = {name: set() for name in names}
        self._after: dict[str, set[str]] = {name: set() for name in names}
        steps = [name for name in names if topology.ops[name].endswith("NextIteration")]
        for name in names:
            earlier = [port.node for port in topology.forward_inputs(name)]
            # In the place of the edges that close a loop, its results wait for all of its body.
            if topology.ops[name] in ("Exit", "RefExit"):
                earlier += [step for step in steps if topology.owned[step] == topology.owned[name]]
            for other in filter(self._group.__contains__, earlier):
                self._before[name].add(other)
                self._after[other].add(name)

    def join_inseparable(self, broken: set[str | Port]) -> None:
        """A loop or a condition goes into an engine whole, and so do the users of a handle."""
        topology = self._topology
        for name in self._group:
            for port in topology.inputs[name]:
                if name in self._reasons or port.node in self._reasons or port.node not in self._group:
                    continue
                if topology.is_opaque(port) or any(tag[0] not in broken for tag in topology.context_of(port)):
                    self._join([name, port.node])

    def close_cycles(self) -> list[str]:
        """Joins the groups that wait for each other. Gives what binds those that a staying node parts."""
        entangled: list[str] = []
        seen: set[str] = set()
        cycles = []
        for start in reversed(post_order(self.members, self._after.__getitem__)):
            if start not in seen:
                cycles.append(post_order([start], lambda group: self._before[group] - seen))
                seen.update(cycles[-1])
        for cycle in cycles:
            if self._reasons.keys().isdisjoint(cycle):
                self._join(cycle)
                continue
            for group in cycle:
                if len(self.members[group]) > 1:
                    entangled += filter(self._binds, self.members[group])
        return entangled

    def join_alike(self, kinds: Mapping[str, Hashable]) -> None:
        """Joins neighbours of one kind wherever no cycle comes of it."""
        # A path between groups with equally many changes of kind behind them cannot leave their kind.
        changes: dict[str, int] = {}
        pairs = []
        for group in post_order(self.members, lambda group: sorted(self._before[group])):
            alike = sorted(g for g in self._before[group] if group in kinds and kinds.get(g) == kinds[group])
            changes[group] = max((changes[g] + (g not in alike) for g in self._before[group]), default=0)
            pairs += [(other, group) for other in alike]
        for first, second in pairs:
            if changes[first] == changes[second]:
                self._join([first, second])
        count = 0
        while count != len(self.members):
            count = len(self.members)
            for pair in pairs:
                first, second = (self._group[name] for name in pair)
                if first != second and second not in post_order(
                    self._after[first] - {second}, self._after.__getitem__
                ):
                    self._join(pair)

    def _binds(self, name: str) -> bool:
        topology = self._topology
        return bool(topology.owned[name]) or any(map(topology.is_opaque, topology.outputs(name)))

    def _join(self, names: Iterable[str]) -> None:
        groups = list(dict.fromkeys(self._group[name] for name in names))
        kept = max(groups, key=lambda group: len(self.members[group]))
        for group in groups:
            if group == kept:
                continue
            for name in self.members[group]:
                self._group[name] = kept
            self.members[kept] += self.members.pop(group)
            for edges, opposite in ((self._before, self._after), (self._after, self._before)):
                for other in edges.pop(group):
                    opposite[other].discard(group)
                    if other != kept:
                        opposite[other].add(kept)
                        edges[kept].add(other)
