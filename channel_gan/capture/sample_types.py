"""How one sample is stored, by SigMF's names for it, such as ci16_le."""

import re
from dataclasses import dataclass

import numpy as np

from channel_gan.capture.signal import complex_from

_NAME = re.compile(r"([cr])(f32|f64|[iu]32|[iu]16|[iu]8)(_le|_be)?")


@dataclass(frozen=True)
class SampleType:
    """A real `component`, or two of them as I and Q."""

    component: np.dtype
    is_complex: bool

    @classmethod
    def named(cls, name: str) -> SampleType | None:
        """The type that SigMF calls `name`, if any. It is little-endian unless it ends in _be."""
        if not (match := _NAME.fullmatch(name.lower())):
            return None
        order, kind, bits = ">" if match[3] == "_be" else "<", match[2][0], int(match[2][1:])
        return cls(np.dtype(f"{order}{kind}{bits // 8}"), match[1] == "c")

    def __str__(self) -> str:
        order = {"<": "_le", ">": "_be", "|": ""}[self.component.str[0]]
        return f"{'c' if self.is_complex else 'r'}{self.component.kind}{8 * self.component.itemsize}{order}"

    @property
    def size(self) -> int:
        """In bytes."""
        return self.component.itemsize * (2 if self.is_complex else 1)

    def decode(self, octets: np.ndarray) -> np.ndarray:
        """The samples in these bytes, as a vector."""
        values = centred(octets.view(self.component))
        return complex_from(values[::2], values[1::2]) if self.is_complex else values


def centred(values: np.ndarray) -> np.ndarray:
    """Move unsigned converter counts to the middle of their range: rtl-sdr's 0 to 255 becomes ±127.5."""
    if values.dtype.kind != "u":
        return values
    return values.astype(np.result_type(values.dtype, np.float32)) - np.iinfo(values.dtype).max / 2
