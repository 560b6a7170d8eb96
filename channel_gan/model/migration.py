"""Opens the flows of format versions 1 and 2, which had nine fixed slots, as chains of today's parts.

Keras restores weights by walking attribute names. So a stand-in with the old names collects them, and a last
attribute, which the walk reaches after it, builds the chain.
"""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

from channel_gan.dsp.polynomial import Term
from channel_gan.link.chain import Chain
from channel_gan.link.oscillators import SEED_WIDTH
from channel_gan.link.part import Part
from channel_gan.link.parts.noise.bursts import Bursts
from channel_gan.link.parts.noise.colour import Colour
from channel_gan.link.parts.noise.covariance import Covariance
from channel_gan.link.parts.noise.polar import PolarNoise
from channel_gan.link.parts.noise.shape import NoiseShape
from channel_gan.link.parts.noise.shared_gains import SharedGains
from channel_gan.link.parts.propagation.common_gain import CommonGain
from channel_gan.link.parts.propagation.fading import Fading
from channel_gan.link.parts.propagation.filter import Filter
from channel_gan.link.parts.receiver.iq_imbalance import IqImbalance
from channel_gan.link.parts.receiver.spurs import Spurs
from channel_gan.link.parts.transmitter.front_end import TransmitterFrontEnd
from channel_gan.link.parts.transmitter.network import Network
from channel_gan.link.parts.transmitter.polynomial import MemoryPolynomial
from channel_gan.link.parts.transmitter.thermal_memory import ThermalMemory
from channel_gan.link.parts.transmitter.wiener_hammerstein import WienerHammerstein

# Layers that their owners made for themselves, and so did not name in their configs.
BANKS = {"Distortion": ["bank"], "LearnedNoise": ["bank", "slope"]}


class Stored(keras.layers.Layer):
    """An old layer's settings and, once they are read, its weights. Its sublayers are attributes, as they were."""

    def __init__(self, serialised: dict[str, Any], on_read: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        config = serialised["config"]
        self.setting, self.on_read = config.get, on_read
        # Held in a closure, since Keras would track a list.
        self.read: Callable[[], list[np.ndarray]] = list
        for name, value in config.items():
            if isinstance(value, dict) and "module" in value:
                setattr(self, name, Stored(value))
        for name in BANKS.get(serialised.get("class_name", ""), []):
            setattr(self, name, Stored({"config": {}}))

    def load_own_variables(self, store: Any) -> None:
        arrays = [np.array(store[str(index)]) for index in range(len(store.keys()))]
        self.read = lambda: arrays
        self.on_read()

    def slot(self, name: str) -> Any:
        return getattr(self, name, None)


def is_old_flow(serialised: dict[str, Any]) -> bool:
    return serialised["class_name"] == "FlowGenerator"


def awaiting_weights(serialised: dict[str, Any], build: Callable[[Any], Any]) -> Any:
    """`build(generator)` makes the model. It gets its chain when Keras has read the old weights."""
    old = Stored(serialised)
    outputs, has_state = old.response.setting("outputs"), old.slot("drift") or old.slot("tones")
    noise_width = outputs + (SEED_WIDTH if has_state else 0) + bool(old.slot("bursts"))
    model = build(SimpleNamespace(noise_width=noise_width))

    def finish() -> None:
        del model.__dict__["generator"], model.__dict__["migration"]
        model.generator = Chain(list(_parts(old)), outputs)
        model.trainable = model.trainable

    # Set past Keras's tracking, so that neither stays among the model's layers.
    model.__dict__.update(generator=old, migration=Stored({"config": {}}, finish))
    return model


def _parts(flow: Stored) -> Iterator[Part]:
    response, outputs = flow.response, flow.response.setting("outputs")
    yield from _response(response)
    if envelope := flow.slot("envelope"):
        yield _filled(
            ThermalMemory(*map(envelope.setting, ("limit", "is_complex", "outputs", "reach"))), envelope.read()
        )
    reaches = [response.setting("linear_reach"), response.setting("polynomial_reach")]
    reaches += [
        part.setting(name)
        for part in map(response.slot, ("distortion", "cascade"))
        if part
        for name in ("reach", "reach_before", "reach_after")
    ]
    given = flow.setting("noise_reach", 0), any(reaches), flow.setting("turned", False)
    if shape := flow.slot("shape"):
        part = NoiseShape(given, *map(shape.setting, ("conditions", "parents", "hidden", "bins")))
        yield _filled(part, shape.bank.read() + shape.slope.read())
    yield _filled(Covariance(outputs), flow.read())
    if gains := flow.slot("gains"):
        yield _filled(SharedGains(given, *map(gains.setting, ("conditions", "outputs", "gains"))), gains.read())
    if flow.setting("turned"):
        yield PolarNoise()
    if bursts := flow.slot("bursts"):
        yield Bursts(*map(bursts.setting, ("levels", "shares", "renewal")))
    if colour := flow.slot("colour"):
        yield Colour.of(colour.read()[0].astype(float))
    if drift := flow.slot("drift"):
        yield from _drift(drift)
    if receiver := flow.slot("receiver"):
        yield _filled(IqImbalance(outputs), receiver.read())
    if tones := flow.slot("tones"):
        weights = dict(zip(("amplitudes", "frequencies", "scrambler"), tones.read(), strict=True))
        yield Spurs(tones.setting("coherence"), outputs).holding(**weights)


def _response(old: Stored) -> Iterator[Part]:
    limit, outputs, (bias, taps, *polynomial) = old.setting("limit"), old.setting("outputs"), old.read()
    yield Filter(len(limit), outputs, (len(taps) // 2,) * 2).holding(bias=bias, taps=taps)
    if cascade := old.slot("cascade"):
        before, curves, after = cascade.read()
        yield WienerHammerstein.of(before, _with_line(curves), after)
    if polynomial:
        yield _polynomial(polynomial[0], limit, old.setting("is_complex"))
    if network := old.slot("distortion"):
        part = Network((network.setting("reach"),) * 2, limit, *map(network.setting, ("parents", "turning", "hidden")))
        yield _filled(part, network.bank.read())


def _polynomial(kernel: np.ndarray, limit: list[float], is_complex: bool) -> MemoryPolynomial:
    """The old terms were I r, Q r, I r², Q r² and r², with r = |x| / 2; or x², x³ / 3 and |x|."""
    # No clipped x reaches this peak, so the envelope never levels off.
    peak, memory = 2 * max(limit), len(kernel) // 2
    if is_complex:
        i1, q1, i2, q2, power = np.split(kernel, 5, axis=1)
        first, second = peak / 2, peak**2 / 4
        terms, blocks = [Term(1, 1), Term(1, 2), Term(0, 2)], [i1 * first, i2 * second, power * second]
        blocks += [q1 * first, q2 * second, 0 * power]
    else:
        square, cube, size = np.split(kernel, 3, axis=1)
        terms, blocks = [Term(0, 2), Term(1, 2), Term(0, 1)], [square * peak**2, cube * peak**2 / 3, size * peak]
    part = MemoryPolynomial(
        [(terms, -memory, memory)], [peak] * (len(limit) // (1 + is_complex)), limit, kernel.shape[2]
    )
    return _filled(part, [np.concatenate(blocks, axis=1)])


def _drift(old: Stored) -> Iterator[Part]:
    amplitudes, *filters, frequencies, scrambler = old.read()
    paths, hold, sinusoids = old.setting("paths"), old.setting("hold", 1), old.setting("sinusoids")

    def tuned(part: Part, own: slice) -> Part:
        return part.holding(amplitudes=amplitudes[own], frequencies=frequencies[own], scrambler=scrambler[:, own])

    if transmitter := old.slot("transmitter"):
        (before, curves, _), width = transmitter.read(), old.setting("inputs")
        curves = _with_line(curves)
        kernel, bias = old.modulator.read() if old.slot("modulator") else (np.eye(width), np.zeros(width))
        yield TransmitterFrontEnd(curves.shape).holding(
            kernel=kernel, bias=bias, scale=np.diag(before[0]), curves=curves
        )
    if paths:
        inputs, outputs, is_complex, memory = map(old.setting, ("inputs", "outputs", "is_complex", "reach"))
        fading = Fading(inputs, outputs, is_complex, memory, paths, hold, sinusoids)
        yield tuned(fading.holding(taps=filters[0], bias=filters[1]), slice(paths))
    if old.setting("common"):
        amplitude = old.setting("curve", ()), old.setting("noise_exponent", 1.0)
        yield tuned(CommonGain(old.setting("is_complex"), hold, *amplitude, sinusoids), slice(paths, None))


def _with_line(steps: np.ndarray) -> np.ndarray:
    return np.pad(steps, [(0, 0), (0, 0), (0, 1)])


def _filled(part: Part, weights: list[np.ndarray]) -> Part:
    part.set_weights(weights)
    return part
