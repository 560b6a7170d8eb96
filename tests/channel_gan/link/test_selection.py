"""The one rule, its record, and a user's say in it."""

import numpy as np
import pytest

from channel_gan import Capture
from channel_gan.dataset.pairs import Pairs
from channel_gan.link import plan
from channel_gan.link.draft import Draft
from channel_gan.link.parts.propagation.filter import Filter
from channel_gan.link.selection import Selection, Step
from channel_gan.training.loop import Trainer


@pytest.fixture(scope="module")
def plain():
    x, noise = np.random.default_rng(0).normal(size=(2, 12_000, 2)) @ [1, 1j]
    return x, np.convolve(x, [1, 0.3])[: len(x)] + 0.05 * noise


def outcome(model, name):
    return next(entry for entry in reversed(model.record.proposals) if entry["name"] == name)


def test_a_proposal_is_judged_on_held_out_rows_alone_and_recorded_either_way(plain):
    pairs, trainer = Pairs.prepare(Capture(*plain)), Trainer(0, None, True, None, None, (), None)

    def halving(rows):
        return Step(Filter, lambda draft, _: draft.adding(Filter(2, 2, (0, 0)), draft.left.y * rows[:, None] / 2))

    draft, selection = Draft(pairs), Selection(trainer)
    assert selection.take(halving(~pairs.is_held_out), draft) is draft
    assert "filter" in selection.take(halving(pairs.is_held_out), draft) and "filter" not in draft
    overfitted, real = trainer.record.proposals
    assert (overfitted["gain"], overfitted["accepted"]) == (0, False)
    assert real["accepted"] and real["gain"] == pytest.approx(2 * np.log(2), abs=1e-4)


def test_a_part_can_be_forbidden(plain, quick_fit):
    x, y = plain
    y = y + 0.2 * np.exp(0.7j * np.arange(len(y)))
    found, forbidden = quick_fit(x, y), quick_fit(x, y, forbid=["spurs"])
    # The spur has eight times the noise's power.
    gain = next(entry["gain"] for entry in found.record.proposals if entry["name"] == "spurs" and entry["accepted"])
    assert "spurs" in found.parts and "spurs" not in forbidden.parts and gain > 0.1


@pytest.mark.parametrize("name", ["polynomial", "wiener_hammerstein", "thermal_memory", "noise_colour", "noise_bursts"])
def test_a_part_can_be_forced_though_it_gains_nothing(name, plain, quick_fit):
    model = quick_fit(*plain, force=[name])
    assert name in model.parts and np.std(model.mean(plain[0]) - plain[1]) < 0.073
    assert any(entry["reason"] == "forced" and entry["gain"] < 0.01 for entry in model.record.proposals)


def test_a_forced_part_that_has_nothing_to_fit_is_named(plain, quick_fit):
    with pytest.warns(UserWarning, match="nothing to fit clipping or spurs to"):
        model = quick_fit(*plain, force=["spurs", "clipping"])
    assert model.parts == ["filter", "covariance"]
    assert outcome(model, "spurs") == {"name": "spurs", "gain": None, "accepted": False, "reason": "no sign of it"}


def test_estimators_change_nothing_that_they_are_given(plain):
    x, y = plain
    y = y / (1 + 0.05 * np.abs(y) ** 2) * np.exp(0.01j * np.cumsum(np.random.default_rng(0).normal(size=len(y))))
    draft = Draft(Pairs.prepare(Capture(x, y + 0.1 * np.exp(0.7j * np.arange(len(y))))))
    selection = Selection(Trainer(0, None, True, None, None, (), None), {"network", "noise_shape", "shared_gains"})
    for step in plan.PLAN:
        before, findings = (
            [draft.pairs.x, draft.pairs.y, draft.left.y, draft.left.usable, draft.signal],
            [*draft.findings],
        )
        for table in before:
            table.flags.writeable = False
        last, draft = draft, selection.take(step, draft)
        assert [*last.findings] == findings
    assert {"common_gain", "spurs"} <= draft.findings.keys()
