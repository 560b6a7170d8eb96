"""The report page, parsed as a browser would."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from scipy.signal import firwin, lfilter

from channel_gan.evaluation import evaluate
from channel_gan.report import write_report
from channel_gan.training.record import Record

RNG = np.random.default_rng(0)
SYMBOLS = RNG.choice([-1, 1], (1500, 2)) @ [1, 1j]
SIGNALS = {
    "Constellation": SYMBOLS,
    "AM/AM and AM/PM": lfilter(firwin(65, 0.2), 1, SYMBOLS),
    "Output against input": RNG.standard_normal((1500, 2)),
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if text.strip() and self.lasttag not in ("style", "title"):
            self.texts.append(text.strip())


def noisy(x, rng):
    return x + 0.1 * rng.standard_normal(x.view(float).shape).view(x.dtype)


@pytest.mark.parametrize("plot", SIGNALS)
def test_the_page_opens_with_the_verdict_and_holds_its_figures_and_plots(stand_in, tmp_path, plot):
    x = SIGNALS[plot]
    model = stand_in(noisy, lambda x: x, x)
    proposal = {"name": "phase_noise", "gain": 0.25, "accepted": True, "reason": "it gains"}
    model.record = Record(epochs=[0, 9], stages=["noise"] * 2, distances=[0.5, 0.1], best_epoch=9, proposals=[proposal])
    evaluation = evaluate(model, x, noisy(x, np.random.default_rng(1)))
    write_report(evaluation, tmp_path / "report.html", sample_rate=1e6)
    page, metrics = Page(tmp_path / "report.html"), evaluation.metrics()

    assert page.texts[0] == metrics["verdict"]["headline"]
    assert metrics["training"]["proposals"] == [proposal] and "0.2500" in page.texts
    assert {plot, "Response", "Noise", "Variation", "Spectra", "Residuals", "Training"} <= set(page.texts)
    assert ("ACLR (dB)" in page.texts) == (plot == "AM/AM and AM/PM")
    for side in ("test", "baseline"):
        assert f"−{-metrics[side]['nmse_db']:.2f}" in page.texts
        assert f"{metrics[side]['discriminator']['value']:.3f}" in page.texts
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    assert len(links) == 4
    for link in links:
        image = Image.open(io.BytesIO(base64.b64decode(link.removeprefix("data:image/png;base64,"), validate=True)))
        assert np.asarray(image.convert("L")).std() > 10


def test_a_failing_page_lists_its_findings_and_keeps_the_user_s_text_as_text(stand_in, tmp_path):
    evaluation = evaluate(stand_in(lambda x, _: x, lambda x: x, SYMBOLS), SYMBOLS, noisy(SYMBOLS, RNG))
    name = '<script>alert("rx")</script> {{ 7 * 7 }} $\\frac$ & é.csv'
    capture = {"RX": name, "TX": "not unicode \udcff"}
    write_report(evaluation, tmp_path / "report.html", capture=capture, alignment_notes=[name])
    page = Page(tmp_path / "report.html")

    assert page.texts[0].startswith("Fail") and set(evaluation.findings) <= set(page.texts)
    assert page.texts.count(name) == 2
    assert "script" not in {tag for tag, _ in page.tags}
