import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from bolab.cli.main import main
from bolab.report.walkthrough.frame import MARKS
from bolab.searchers.gp.searcher import GPSearcher
from tests.report.layout import overflow
from tests.report.walkthrough.searches import LINE, search

NAME, CHOICES = r'=<b>"x" $\y$', ["=1+1", "=<script>alert(1)</script>"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Rounds 1 to 4: a failed trial, a fallback, a plain one, and one still running."""
    folder, values = tmp_path_factory.mktemp("search"), iter([3, 1, 2, None, 4, 0.5])
    space = LINE | {NAME: {"type": "categorical", "choices": CHOICES}}

    def broken(*_, **__):
        raise FloatingPointError("</p><script>alert(2)</script>")

    def go(trials):
        return search(folder, space, lambda _: next(values), trials)

    go(4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GPSearcher, "step", broken)
        go(1)
    go(1).ask()
    assert main(["explain", str(folder)]) == 0
    return folder


@pytest.mark.parametrize("width", [1280, 390])
def test_the_slider_steps_through_an_offline_inert_page(folder, visit, width):
    page, trouble = visit(folder / "explain.html", width)
    slide, pictures = page.locator("section:visible"), page.locator("img:visible")
    assert page.inner_text("output") == "Round 1 of 4"
    assert f"{NAME} = =" in slide.inner_text() and "It failed." in slide.inner_text()
    first = pictures.first.get_attribute("src")

    assert "was exploring" in slide.inner_text() and "EI, their sum" in slide.inner_text()
    page.keyboard.press("ArrowRight")  # nothing has been clicked yet
    assert "</p><script>alert(2)</script>), so a random point stood in" in slide.inner_text()
    assert pictures.count() == 0

    page.click("#on")
    page.reload()
    assert page.url.endswith("#round-3") and page.inner_text("output") == "Round 3 of 4"
    assert "It scored 0.5; the value to beat was 1." in slide.inner_text()
    assert pictures.first.get_attribute("src") != first
    assert pictures.nth(1).get_attribute("alt").endswith(NAME)
    assert pictures.evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 3
    assert min(picture.bounding_box()["width"] for picture in pictures.all()) > 330
    assert overflow(page) == []

    page.fill("#round", "3")
    assert "no result yet" in slide.inner_text()
    assert "rounds.csv are in the model's" in page.inner_text("main")
    assert not trouble


def test_the_table_keeps_every_round_and_users_text_as_text(folder):
    table = pd.read_csv(folder / "rounds.csv")
    assert table["status"].tolist() == ["failed", "ok", "ok", "pending"]
    assert table["origin"].tolist() == ["model", "fallback", "model", "model"]
    assert table["ei"].isna().tolist() == [False, True, False, False]
    assert set(table["units"].dropna()) == {"model"}
    assert set(table[f"param_{NAME}"]) <= {f"'{choice}" for choice in CHOICES}


def test_a_frame_shows_the_band_and_ei(folder):
    frames = sorted((folder / "frames").iterdir())
    assert [path.stem for path in frames] == ["round-001", "round-003", "round-004"]
    image = Image.open(frames[1]).convert("RGB")
    slice_ = image.crop((0, 0, image.width // 3, image.height * 4 // 5))  # without the key
    for name in ("95% band", "EI"):
        wanted = pytest.approx([255 * part for part in to_rgb(MARKS[name]["color"])], abs=8)
        assert sum(count for count, color in slice_.getcolors() if list(color) == wanted) > 300


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [[7, 7 + 1e-9, 7 + 2e-9, 7, 7], [1e9 + 2, 1e9, 1e9 + 1, 1e10, 1e9], [1e300, 1, 2, -1e300, 3]],
)
def test_flat_and_extreme_values_are_drawn(tmp_path, values):
    told = iter(values)
    search(tmp_path, objective=lambda _: next(told), trials=5)
    assert main(["explain", str(tmp_path)]) == 0
    assert pd.read_csv(tmp_path / "rounds.csv")["value"].tolist() == values[3:]
    assert (tmp_path / "frames" / "round-001.png").exists()
