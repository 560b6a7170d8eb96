"""Whether a link can be predistorted at all."""

import numpy as np

from channel_gan.dsp.signals import power
from channel_gan.model.channel_model import ChannelModel

# A link fades if its gain, apart from a common phase, moves this share of the received power.
MOST_FADING = 0.01
DRAWS, DRAWN_ROWS, ROWS_PER_PHASE = 16, 2048, 32
# The least share of the received amplitude that the main path must account for.
LEAST_DEPENDENCE = 0.1


def check_layout(model: ChannelModel) -> None:
    for layout, role in (model.x_layout, "input"), (model.y_layout, "output"):
        if not layout.is_complex or layout.width != 2:
            columns = f"{layout.width // 2} complex" if layout.is_complex else f"{layout.width} real"
            raise ValueError(
                f"A predistorter needs a link with one complex input and one complex output, but the model's {role} "
                f"has {columns} column(s). Fit a model of one amplifier, with I and Q as one complex column."
            )


def held_still(model: ChannelModel, x: np.ndarray) -> ChannelModel:
    """The model at rest. A wandering carrier phase does not matter to a predistorter, but fading does."""
    if (rest := model.at_rest()) is model:
        return model
    x = np.resize(x[max(np.abs(x).argmax() - DRAWN_ROWS // 2, 0) :], DRAWN_ROWS)
    mean = rest.mean(x).reshape(-1, ROWS_PER_PHASE)

    def departure(link: ChannelModel) -> float:
        y = np.array([link.sample(x, seed).reshape(mean.shape) for seed in range(DRAWS)])
        turn = np.exp(1j * np.angle(np.sum(y * mean.conj(), axis=-1, keepdims=True)))
        return float(power((y - turn * mean).ravel()))

    if departure(model) - departure(rest) > MOST_FADING * power(mean.ravel()):
        moving = ", ".join(part for part in model.parts if part not in rest.parts)
        raise ValueError(
            f"The link fades ({moving}), so no fixed predistorter can undo it. "
            "Capture the amplifier alone, through a coupler or a cable, and fit that."
        )
    return rest


def check_dependence(model: ChannelModel, gain: complex) -> None:
    if abs(gain) * model.x_layout.scale[0] < LEAST_DEPENDENCE * model.y_layout.scale[0]:
        raise ValueError(
            "The model's output hardly follows x, so there is nothing to predistort. Check that it was fitted on an "
            "aligned pair, and that x lies in the band and the range of amplitudes of that pair."
        )
