"""Fillers: where a constant's values come from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NoReturn

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Tensor
from flatbuf.recipe.data_files import BadFile
from flatbuf.recipe.job import Job
from flatbuf.recipe.parsing.fields import Node, choices
from flatbuf.recipe.tensors.values import Arguments, Unusable, narrowed
from flatbuf.wording import counted, quoted


def element_count(filler: Node, size: int) -> int:
    count: int = filler.get("count", size)
    if "count" not in filler and size == 0 and filler.get("tag") == "explicit":
        return len(filler.all("arg"))
    return count


@dataclass
class Filler:
    node: Node
    tensor: Tensor
    identity: str
    """What seeds the draws, so that an edit to one operand leaves the others as they were."""
    job: Job

    @cached_property
    def args(self) -> Arguments:
        return Arguments(self.node, self.job.problems)

    @property
    def count(self) -> int:
        return element_count(self.node, self.tensor.size)

    def values(self, dtype: DType) -> Array:
        """The flat values as `dtype`, which is FLOAT64 if they are yet to be quantized."""
        tag = self.node["tag"]
        if tag not in _TAGS:
            self.refuse("tag", f"there is no filler {quoted(tag)}", choices(tag, list(_TAGS)))
        if tag != "npy" and dtype not in WRITABLE:
            if not self.count:
                return np.empty(0, dtype.numpy)
            self.refuse("tag", f"{dtype.name} values cannot be written out", 'Use tag: "npy".')
        return _TAGS[tag](self, dtype)

    def truncates_to_zero(self) -> bool:
        """Whether these are draws that an integer type would store as all zeros."""
        if self.node["tag"] != "gaussian" or not self.tensor.dtype.is_integer:
            return False
        mean, deviation = self._pair("the mean and the deviation")
        return abs(mean) + 4 * deviation < 1

    def refuse(self, field: str, cause: str, way_out: str) -> NoReturn:
        self.job.problems.error(self.node.at(field), cause, way_out)
        raise Unusable

    def _explicit(self, dtype: DType) -> Array:
        count, given = self.count, len(self.args.texts)
        if given > count:
            self.job.problems.warn(
                self.node.at("arg", count),
                f"{quoted(self.tensor.name)} has {counted(count, 'element')}, but"
                f" {counted(given, 'value')}; the surplus is dropped",
            )
        values = np.full(count, b"" if dtype is DType.STRING else 0, dtype.numpy)
        values[:given] = self.args.read(dtype, count)
        return values

    def _constant(self, dtype: DType) -> Array:
        if not self.args.texts:
            self._expect(1, "the value")
        if len(set(self.args.texts)) > 1:
            message = '"constant" repeats its first value; the surplus is dropped. See "explicit"'
            self.job.problems.warn(self.node.at("arg", 1), message)
        return self.args.read(dtype, 1).repeat(self.count)

    def _gaussian(self, dtype: DType) -> Array:
        mean, deviation = self._pair("the mean and the deviation")
        if deviation < 0:
            self.refuse("arg", "the deviation is negative", "Give the mean, then the deviation.")
        draws = self._random(dtype).normal(mean, abs(deviation), self.count)
        if dtype.is_float:
            return narrowed(draws, dtype)
        return clamped(draws, dtype) if dtype.is_integer else np.abs(draws) >= 1

    def _uniform(self, dtype: DType) -> Array:
        random = self._random(dtype)
        if dtype.is_float:
            low, high = self._pair("the lowest and the highest value")
        elif self.args.texts:
            if not all(end.is_integer() for end in self._pair("the lowest and the highest value")):
                way_out = "Add real: true to draw real values and quantize them."
                self.refuse("arg", f"{dtype.name} stores whole numbers only", way_out)
            low, high = self.args.read(dtype).tolist()
        else:
            low, high = dtype.limits
        if low > high:
            self.refuse("arg", "the range is empty", "Give the lowest value first.")
        if dtype.is_float:
            share = random.random_sample(self.count)
            return narrowed(low * (1 - share) + high * share, dtype)
        return random.randint(int(low), int(high) + 1, self.count, dtype.numpy)

    def _npy(self, dtype: DType) -> Array:
        self._expect(1, "the file's name")
        name = self.args.texts[0]
        try:
            values = self.job.files.array(name, self.count)
        except BadFile as bad:
            self.refuse("arg", *bad.args)
        # The same count in another shape is most often another layout, such as OIHW for OHWI.
        sizes = [size for size in values.shape if size != 1]
        if len(sizes) > 1 and sizes != [size for size in self.tensor.shape if size != 1]:
            cause = f"{quoted(name)} has shape {list(values.shape)}, not {list(self.tensor.shape)}"
            self.refuse("arg", cause, "Transpose or reshape it, or save it flat.")
        return self._converted(values.reshape(-1), dtype, quoted(name))

    def _converted(self, values: Array, dtype: DType, name: str) -> Array:
        kind = values.dtype.kind
        if dtype.is_integer and kind in "biu":
            low, high = dtype.limits
            if values.size and not low <= int(values.min()) <= int(values.max()) <= high:
                cause = f"{name} holds values from {values.min()} to {values.max()}"
                self.refuse("arg", cause, f"{dtype.name} holds {low} to {high}.")
        elif dtype.is_float and kind in "biuf":
            with np.errstate(over="ignore", invalid="ignore"):
                if (np.isinf(values.astype(dtype.numpy)) & np.isfinite(values)).any():
                    self.refuse("arg", f"{name} has values outside {dtype.name}", "Scale them.")
        elif values.dtype.newbyteorder("=") != dtype.numpy and (kind, dtype) != ("S", DType.STRING):
            way_out = f"Save it as {'bytes_' if dtype is DType.STRING else dtype.numpy}"
            way_out += ", or add real: true to quantize it." if dtype.is_integer else "."
            self.refuse("arg", f"{name} holds {values.dtype}, not {dtype.name}", way_out)
        return values.astype(dtype.numpy, copy=False)

    def _expect(self, count: int, what: str) -> None:
        if (given := len(self.args.texts)) != count:
            cause = f'"{self.node["tag"]}" takes {counted(count, "argument")}, not {given}'
            self.refuse("tag", cause, f"Give {what}.")

    def _pair(self, what: str) -> tuple[float, float]:
        self._expect(2, what)
        first, second = self._numbers.tolist()
        if not np.isfinite(self._numbers).all():
            self.refuse("arg", "the arguments are not finite", f"Give {what}.")
        return first, second

    @cached_property
    def _numbers(self) -> Array:
        return self.args.read(DType.FLOAT64)

    def _random(self, dtype: DType) -> "np.random.RandomState":
        """NumPy keeps RandomState's streams from version to version, and Generator's not."""
        if dtype is DType.STRING:
            self.refuse("tag", "strings cannot be drawn at random", 'Use tag: "explicit".')
        key = sha256(ascii((self.job.seed, self.identity)).encode()).digest()
        return np.random.RandomState(np.frombuffer(key, "<u4"))


_TAGS: dict[str, Callable[[Filler, DType], Array]] = {
    "explicit": Filler._explicit,
    "constant": Filler._constant,
    "gaussian": Filler._gaussian,
    "uniform": Filler._uniform,
    "npy": Filler._npy,
}
WRITABLE = {t for t in DType if t.is_integer or t.is_float} | {DType.BOOL, DType.STRING}


def clamped(values: Array, dtype: DType) -> Array:
    """Real values held to an integer type's range and truncated toward zero."""
    low, high = dtype.limits
    top = high if float(high) == high else np.nextafter(float(high), 0)
    return np.clip(values, float(low), float(top)).astype(dtype.numpy)
