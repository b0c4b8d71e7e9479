"""What the parts of one compilation share."""

from dataclasses import dataclass, field

from flatbuf.recipe import limits
from flatbuf.recipe.data_files import BadFile, DataFiles
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.problems import Problems
from flatbuf.wording import counted, quoted


@dataclass
class Job:
    problems: Problems
    files: DataFiles
    seed: int
    fillers: str
    check_scale_counts: bool
    taken_as_real: list[str] = field(default_factory=list)
    """The operands whose draws `tflchef` would have truncated to zero."""
    borrowed_scales: int = 0
    raw_bytes_left: int = limits.RAW_FILE_BYTES

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.taken_as_real:
            return ()
        first, *others = self.taken_as_real
        names = quoted(first) + f" and {counted(len(others), 'other operand')}" * bool(others)
        return (f"The draws for {names} are quantized as real values; tflchef would store zeros.",)

    def stored_bytes(self, node: Node) -> bytes:
        """The content of a block that has either `data` or `file`."""
        if "file" not in node:
            return bytes(node.get("data", b""))
        if "data" in node:
            self.problems.error(node.at("data"), "both data and file are given", "Keep one.")
        try:
            content = self.files.content(node["file"], self.raw_bytes_left)
        except BadFile as bad:
            self.problems.error(node.at("file"), *bad.args)
            return b""
        self.raw_bytes_left -= len(content)
        return content
