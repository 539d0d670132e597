"""GP-EI against Optuna's GP on categorical, conditional, noisy and wide objectives.

python experiments/flanks.py [OVERRIDE ...]
"""

import pandas as pd
from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    groups = {name: f"^{name}" for name in ("categorical", "conditional", "noisy", "wide")}
    found = with_published("flanks", regrets(run("flanks"), [1, 50]))
    # What a start at the centre is worth: our first trial against the others' whole runs.
    start = found.loc[[50]].assign(first_trial=found.loc[1, "gp_ei"].to_numpy())
    wide = {name: name for name in start.index.unique("objective") if name.startswith("wide")}
    gift = ratios(start, "first_trial", wide).query("over == 'optuna_gp' and objectives != 'all'")
    publish("flanks", pd.concat([ratios(found.loc[[50]], "gp_ei", groups), gift]), found)
