"""The README's figures are those of the published runs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| [^|]+, `(\w+)` \| (\d+) \| (.*) \|$", README, re.MULTILINE)
REGRETS = pd.read_csv(ROOT / "results/headline/regrets.csv", index_col=[0, 1, 2])
HEADLINE = pd.read_csv(ROOT / "results/headline/headline.csv").query("floor == 1e-3")


def run_ratios(first, second, trials):
    regrets = REGRETS.loc[trials]
    random = regrets["random"].groupby("objective").transform("median")
    worst = regrets.max(axis=1).groupby("objective").transform("max")
    floored = regrets.clip(lower=random.where(random > 0, worst) / 1000, axis=0)
    return (floored[first] / floored[second]).dropna()


def with_interval(first, second, trials):
    """The mean is worked out again from the runs."""
    mean = np.exp(np.log(run_ratios(first, second, trials)).mean())
    # The first row of a pair is for all the objectives that both have.
    row = HEADLINE.query("optimizer == @first and over == @second and at == @trials").iloc[0]
    return f"{mean:.2f} ({row['low']:.2f}\N{EN DASH}{row['high']:.2f})"


def test_the_table_has_the_main_rivals():
    assert {"optuna_gp", "ax", "smac", "gp_plain", "random"} <= {row[0] for row in ROWS}


@pytest.mark.parametrize(("rival", "seeds", "cells"), ROWS, ids=[row[0] for row in ROWS])
def test_a_row_is_what_its_runs_give(rival, seeds, cells):
    ratios = run_ratios("gp_ei", rival, 50)
    assert set(ratios.groupby("objective").size()) == {int(seeds)} and int(seeds) >= 5
    assert cells.split(" | ") == [
        with_interval("gp_ei", rival, 15),
        with_interval("gp_ei", rival, 50),
        f"{np.exp(np.log(ratios).median()):.2f}",
        f"{(ratios < 1).sum()} : {(ratios > 1).sum()}",
    ]


def test_the_gain_from_related_searches_is_what_its_runs_give():
    assert f"by {with_interval('related', 'gp_ei', 15)}" in README
