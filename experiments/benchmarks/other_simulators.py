"""Links that Sionna and GNU Radio simulate. They map frames (count, n) to frames, each faded anew, without noise."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# GNU Radio has a Python of its own, so its side is a program: arguments are the block, and the files of x and y.
FLOWGRAPH = """
import sys
import numpy as np
from gnuradio import blocks, channels, gr

x, y = np.load(sys.argv[2]), []
for seed, frame in enumerate(x, int(sys.argv[4])):
    graph, sink = gr.top_block(), blocks.vector_sink_c()
    graph.connect(blocks.vector_source_c(frame), eval(sys.argv[1]), sink)
    graph.run()
    y.append(np.resize(sink.data(), len(frame)))
np.save(sys.argv[3], y)
"""


@dataclass(frozen=True)
class GnuRadio:
    """`block` is an expression in `channels`, and may use `seed`."""

    python: Path
    block: str

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            sent, received = Path(folder, "x.npy"), Path(folder, "y.npy")
            np.save(sent, x.astype(np.complex64))
            command = [self.python, "-I", "-c", FLOWGRAPH, self.block, sent, received, str(rng.integers(1, 1 << 24))]
            if (result := subprocess.run(command, capture_output=True, text=True)).returncode:  # type: ignore[arg-type]
                raise ValueError(f"GNU Radio failed in {self.python}: {result.stderr.strip()}")
            return np.load(received)


@dataclass(frozen=True)
class SionnaTdl:
    """A tapped delay line of 3GPP TR 38.901, at 3.5 GHz. The delay spread is in seconds and the speed in m/s."""

    profile: str
    delay_spread: float
    speed: float
    sample_rate: float = 3.84e6

    def __call__(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        import torch
        from sionna.phy import channel, config

        config.seed = int(rng.integers(1 << 30))
        model = channel.tr38901.TDL(self.profile, self.delay_spread, 3.5e9, min_speed=self.speed, max_speed=self.speed)
        first, last = channel.time_lag_discrete_time_channel(self.sample_rate, 9 * self.delay_spread)
        link = channel.TimeChannel(model, self.sample_rate, x.shape[1], l_min=first, l_max=last)
        batches = np.array_split(x.astype(np.complex64), -(-len(x) // 25))
        y = np.concatenate([link(torch.from_numpy(batch[:, None, None])).cpu().numpy()[:, 0, 0] for batch in batches])
        return y[:, -first : x.shape[1] - first]
