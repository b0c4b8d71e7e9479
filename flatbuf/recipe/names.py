"""Finds a graph's operands by name."""

from bisect import bisect

from flatbuf.errors import did_you_mean
from flatbuf.model import ABSENT
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.problems import Problems
from flatbuf.wording import printable, quoted

_NEIGHBOURS = 20


class Names:
    """An unknown name is reported and gives ABSENT, so that checking can go on."""

    def __init__(self, graph: Node, problems: Problems) -> None:
        operands = graph.all("operand")
        self.problems = problems
        self.indices: dict[str, int] = {}
        self.complete = all("name" in operand for operand in operands)
        for index, operand in enumerate(operands):
            if "name" in operand and self.indices.setdefault(operand["name"], index) != index:
                first = operands[self.indices[operand["name"]]]
                problems.error(
                    operand.at("name"),
                    f"{quoted(operand['name'])} is already defined on line"
                    f" {problems.line(first.at('name'))}",
                    "Rename one of them. For equal names in the model, add stored_name.",
                )

    def find(self, name: str, at: int) -> int:
        if name not in self.indices and self.complete:
            hint = did_you_mean(name, self._near(name))
            way_out = printable(hint) or "Define it with operand { … }."
            self.problems.error(at, f"there is no operand {quoted(name)} in this graph", way_out)
        return self.indices.get(name, ABSENT)

    def _near(self, name: str) -> list[str]:
        """The names that start or end most like `name`. Comparing with all would take minutes."""
        near = []
        for step in (1, -1):
            ordered = sorted(known[::step] for known in self.indices if len(known) < 400)
            middle = bisect(ordered, name[::step])
            around = ordered[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS]
            near += [known[::step] for known in around]
        return near

    def find_all(self, node: Node, field: str, *, optional: bool = False) -> tuple[int, ...]:
        return tuple(
            self.indices.get("", ABSENT)
            if optional and not name
            else self.find(name, node.at(field, place))
            for place, name in enumerate(node.all(field))
        )
