"""Every sentence, table and figure of a page rests on one comparison."""

import numpy as np
import pytest

from bolab.analysis.ranking import Standing
from bolab.cli.main import main
from bolab.report import sentences
from bolab.report.page import report_page
from bolab.report.results import load
from tests.analysis.scripted import random_study, write_study

TERMS = [{}, {"deadline": 4.0}, {"eval_time": 2400, "deadline": 9000}, {"eval_time": 0.05}]


def best_in_time(script, eval_time=None, deadline=np.inf, budget=np.inf):
    """A script's loss, worked out from nothing but the script."""
    each = script.overhead + (script.seconds if eval_time is None else eval_time)
    count = int(min(budget, deadline / each + 1e-9, len(script.values)))
    known = [script.problem.sign * v for v in script.values[:count] if v is not None]
    return min(known, default=np.inf)


@pytest.mark.parametrize("seed", range(24))
def test_the_verdict_agrees_with_every_table(tmp_path, seed):
    scripts, terms = random_study(seed), TERMS[seed % 4]
    results = load(write_study(tmp_path, scripts), **terms)
    for standing in results.standings:
        verdict, said = standing.verdict, sentences.answer(standing)
        own = f"objective == '{verdict.objective}'"
        summary = results.summary.query(own).set_index("optimizer")
        pairs = results.comparisons.query(own)
        moment = {"deadline": verdict.deadline_seconds} if terms else {"budget": verdict.budget}
        losses = {name: {} for name in summary.index}
        for script in (script for script in scripts if script.objective == verdict.objective):
            losses[script.optimizer][script.seed] = best_in_time(script, **terms | moment)
            sign = script.problem.sign

        for name, row in summary.iterrows():
            median = sign * np.median(list(losses[name].values()))
            np.testing.assert_allclose(row["quality"], median if np.isfinite(median) else np.nan)
        first = summary.index[summary["rank"] == 1].tolist()
        assert verdict.leader == (first[0] if len(first) == 1 else None)
        assert summary.index[summary["significant"]].tolist() == first * verdict.significant
        assert said.startswith(f"{verdict.leader} wins.") == verdict.significant
        assert "score" in said and ("lower" if sign > 0 else "higher") + " is better" in said
        assert verdict.significant == ((pairs["verdict"] == first[0]).sum() == len(summary) - 1)

        for pair in pairs.itertuples():
            ours, theirs = losses[pair.optimizer], losses[pair.other]
            won = [(ours[s] < theirs[s]) - (ours[s] > theirs[s]) for s in ours.keys() & theirs]
            assert pair.probability_of_improvement == pytest.approx((np.mean(won) + 1) / 2)
            ahead = summary["rank"][pair.other] - summary["rank"][pair.optimizer]
            assert ahead * sum(won) >= 0 and not ahead * pair.effect < 0
            if pair.significant:
                assert (pair.verdict == pair.optimizer) == (sum(won) > 0)
        for row in () if terms else results.break_even.query(own).itertuples():
            if (
                " is worth " in (line := "".join(sentences.break_evens([row])))
                and "Cannot" not in line
            ):
                assert standing.winner(row.optimizer, row.baseline) == row.optimizer
        curves = results.curves.query(f"{own} and axis == '{'wall_seconds' if terms else 'cost'}'")
        for point in curves[curves["x"] == next(iter(moment.values()))].itertuples():
            np.testing.assert_equal(point.median, summary["quality"][point.optimizer])
        if terms:  # nothing on the page may come from after the deadline
            assert not (summary["time_to_target_seconds"] > verdict.deadline_seconds * 1.001).any()
        for name, row in summary.dropna(subset="target").iterrows() if terms else ():
            assert row["reached"] == sum(v <= sign * row["target"] for v in losses[name].values())

    ends = results.ranks.query(f"share == 1 and axis == '{'wall_seconds' if terms else 'cost'}'")
    assert dict(zip(ends["optimizer"], ends["mean_rank"], strict=True)) == pytest.approx(
        dict(zip(results.overall["optimizer"], results.overall["mean_rank"], strict=True))
    )


@pytest.mark.parametrize("terms", TERMS[:3], ids=str)
def test_the_page_shows_that_verdict_and_those_tables(tmp_path, visit, terms):
    results = load(write_study(tmp_path, random_study(5)), **terms)
    (tmp_path / "page.html").write_text(report_page(results, [], tmp_path, 0), "utf-8")
    page, trouble = visit(tmp_path / "page.html", 1280)
    for place, standing in enumerate(results.standings):
        assert sentences.answer(standing) in page.locator(".verdict").nth(place).inner_text()
        section = page.locator(f"#objective-{place + 1}")
        assert sentences.terms(standing.verdict) in section.inner_text()
        names = section.locator("table").first.locator("[data-head=optimiser]").all_inner_texts()
        assert names == list(standing.verdict.quality)
        pairs = section.locator("tr:has([data-head=winner])").all()
        assert len(pairs) == len(standing.pairs)
        for row in pairs:
            first, other, _, record, *_, winner = row.locator("td").all_inner_texts()
            won, lost = map(int, record.split("–"))
            assert names.index(first) < names.index(other) and winner in (first, "cannot tell")
            assert won - lost == np.sign(standing.gains(first, other)).sum()
    assert not trouble


@pytest.mark.parametrize(("seed", "workers"), [(7, 1), (5, 3)])
def test_the_fields_answer_as_the_command_does(tmp_path, visit, capsys, seed, workers):
    scripts, rng = random_study(seed), np.random.default_rng(seed)
    for script in scripts:
        script.workers = workers
    results = load(write_study(tmp_path, scripts))
    (tmp_path / "page.html").write_text(report_page(results, [], tmp_path, 0), "utf-8")
    page, trouble = visit(tmp_path / "page.html", 390)

    def ask(time, deadline):
        return page.evaluate(
            """([time, deadline]) => {
              form.time.value = time; form.deadline.value = deadline; update();
              return [...reply.querySelectorAll("li span")].map(part => part.textContent);
            }""",
            ["" if value is None else repr(value) for value in (time, deadline)],
        )

    # Round times, where overhead reorders the results, and any time above those.
    times = [None, 0.0, 0.001, 0.02, 0.1, 0.5, 1.0, *(10 ** rng.uniform(1, 5, 6)).tolist()]
    seen = set()
    for time in times:
        for deadline in [None, *((time or 0.7) * rng.uniform(0, 12, 4)).tolist()][time is None :]:
            standings = [Standing(cohort, time, deadline) for cohort in results.cohorts]
            wanted = [sentences.headline(standing.finding, standing) for standing in standings]
            assert ask(time, deadline) == wanted, (time, deadline)
            seen |= set(wanted)
    assert len(seen) > 3
    assert all("run the command" in text for text in ask(0.13, 1.0))

    page.fill("#eval-time", "37 min")
    page.fill("#deadline", "2h30m")
    assert "At 37 min an evaluation and a deadline of 2.5 h:" in page.inner_text("#reply")
    command = page.inner_text("#reply pre").replace("report .", f"report {tmp_path}").split()
    assert main(command[1:-1]) == 0
    lines = capsys.readouterr().out.splitlines()
    for line, text in zip(lines, page.locator("#reply li span").all_inner_texts(), strict=False):
        assert f"37 min an evaluation and a deadline of 2.5 h: {text}" in line
    page.fill("#deadline", "soon")
    assert "Give a time such as" in page.inner_text("#reply")
    assert not trouble
