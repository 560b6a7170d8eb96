"""Times and frequencies in words: seconds and hertz where the sample rate is known."""

from dataclasses import dataclass

import numpy as np

PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G"}


@dataclass(frozen=True)
class Units:
    sample_rate: float | None = None

    def time(self, samples: float) -> str:
        count = f"{samples:,.0f}" if abs(samples) >= 100 else f"{samples:.3g}"
        words = f"{count} sample{'' if count == '1' else 's'}"
        return f"{words} ({_with_prefix(samples / self.sample_rate, 's')})" if self.sample_rate else words

    def frequency(self, cycles: float) -> str:
        """`cycles` is in cycles a sample."""
        return _with_prefix(cycles * self.sample_rate, "Hz") if self.sample_rate else f"{cycles:.3g} cycles a sample"


def _with_prefix(value: float, unit: str) -> str:
    value = float(f"{value:.3g}")
    thousands = int(np.clip(np.log10(abs(value) or 1) // 3, min(PREFIXES), max(PREFIXES)))
    return f"{value / 1000**thousands:g} {PREFIXES[thousands]}{unit}"
