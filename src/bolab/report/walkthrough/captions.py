"""What a walkthrough says in words."""

from collections.abc import Iterator, Sequence

from bolab.core.noise import may_be_lucky
from bolab.core.problem import Problem
from bolab.optimizers.gp_local import LOCAL
from bolab.report.walkthrough.replay import Improvement, Round, Subject
from bolab.report.words import counted, digits_to_part, listed, number, share, shown
from bolab.searchers.gp.cost import LOG_SECONDS
from bolab.searchers.gp.noise_check import NOISE_CHECK


def setting(round_: Round, problem: Problem) -> str:
    params = round_.trial.params
    return ", ".join(f"{n} = {shown(params[n])}" for n in params if n in problem.space.free)


def result(round_: Round, problem: Problem) -> str:
    if round_.outcome is None:
        return "It has no result yet."
    if (value := round_.outcome.value) is None:
        return "It timed out." if round_.outcome.status == "timeout" else "It failed."
    if problem.fidelity and (fidelity := round_.trial.fidelity) != problem.full_fidelity:
        how = "was stopped at" if round_.outcome.status == "stopped" else "ran only to"
        place = f"{problem.fidelity.name} {fidelity:g} of {problem.full_fidelity:g}"
        return f"It {how} {place}, with {number(value)}, which is no final score."
    if round_.reasons is None:
        return f"It scored {number(value)}."
    digits = min(digits_to_part([value, round_.reasons.to_beat]), 12)
    to_beat = number(round_.reasons.to_beat, digits)
    return f"It scored {number(value, digits)}; the value to beat was {to_beat}."


#: The steps that do not go to the highest peak of EI.
_LOCAL_STEPS = {
    LOCAL: "This was a local step, which looked only near the best setting. ",
    NOISE_CHECK: "It repeats the best setting, to test for noise; EI did not choose it. ",
}


def why(found: Improvement, origin: str) -> str:
    """How the point was chosen, and what the model saw in it."""
    exploit, explore = found.exploit[0], found.explore[0]
    chance = f"It put the chance of an improvement at {share(found.chance[0])}."
    if exploit > explore:
        reason = "exploiting: it expected a gain here, and that outweighed its doubt"
    elif exploit > 0:
        reason = "mostly exploring: it expected a small gain here, but its doubt promised more"
    elif found.chance[0] > 0.4:
        reason = "exploring: it expected about the best value so far here, but was unsure of it"
    else:
        reason = "exploring: it expected a worse value here, but was unsure of it"
    return f"{_LOCAL_STEPS.get(origin, '')}The model was {reason}. {chance}"


def arithmetic(found: Improvement) -> dict[str, str]:
    """At the chosen point."""
    numbers = {
        "mean μ": found.mean[0],
        "doubt σ": found.sigma[0],
        "incumbent f⁺": found.incumbent,
        "exploit (μ − f⁺) Φ(Z)": found.exploit[0],
        "explore σ φ(Z)": found.explore[0],
        "EI, their sum": found.ei[0],
    }
    shaded = {"shaded: chance to improve": f"{found.chance[0]:.1%}"}
    return {name: f"{value + 0.0:#.4g}" for name, value in numbers.items()} | shaded


def remarks(round_: Round) -> Iterator[str]:
    if round_.reasons is None:
        cause = (round_.trial.state or {}).get("error", "no cause was recorded")
        yield f"The model step failed ({cause}), so a random point stood in."
    elif round_.reasons.pending:
        running = counted(round_.reasons.pending, "trial")
        yield f"With {running} still running, the model took its own mean as the result."
    if round_.reasons and round_.older_release:
        model = "Its model is rebuilt here" if round_.reasons.faithful else "This is today's model"
        yield f"{model}; bolab {round_.older_release} chose the trial, by rules that have changed."
    if round_.reasons and round_.reasons.left_out:
        dropped = counted(round_.reasons.left_out, "result")
        yield f"The lower fidelities proved of no use, so this model leaves out their {dropped}."
    if round_.trial.origin == "promoted":
        yield "This setting had run before, and went on to a higher fidelity."
    if round_.outcome and round_.outcome.error:
        yield f"Cause: {round_.outcome.error}"


def warnings(subject: Subject, rounds: Sequence[Round], pointwise: bool) -> Iterator[str]:
    """Where the pictures are not the whole reason for a choice."""
    reasons = {round_.number: round_.reasons for round_ in rounds if round_.reasons}
    slices = [piece for found in reasons.values() for piece in found.slices.values()]
    if not pointwise or any(piece.scores is not None for piece in slices):
        recipe = subject.run.header.optimizer
        acquisition = recipe.get("acquisition") or recipe["searcher"]["acquisition"]
        curve = "is the dotted curve" if pointwise else "has no curve that can be drawn again"
        yield (
            f"This run chose by {acquisition['_target_'].rpartition('.')[2]}, which {curve}. "
            "EI is shown for comparison, and did not choose."
        )
    if any(LOG_SECONDS in (round_.trial.state or {}).get("others", ()) for round_ in rounds):
        yield "This run also weighed how long each setting takes, which the pictures do not show."
    changed = [r for r in rounds if r.reasons and not r.reasons.faithful]
    if older := [r for r in changed if r.older_release]:
        yield (
            f"In round {listed(r.number for r in older)}, bolab {older[0].older_release} chose the "
            "trial, and its model cannot be rebuilt. The pictures and rounds.csv show today's "
            "model on the same results, which might have chosen another point."
        )
    if numbers := [r.number for r in changed if not r.older_release]:
        yield (
            f"In round {listed(numbers)}, the rebuilt model does not predict what the journal "
            "recorded, so it is not the one that chose. Use the versions in manifest.json."
        )


_DOUBTS = {
    "capped": "A capped result is so poor that the model takes it for a milder one, to keep its "
    "detail for the good region.",
    "suspected outlier": "A suspected outlier is a poor result among good ones. The model keeps "
    "it, but may put it down to noise.",
    "left out of the model": "A result that is left out had no say in that round's curves.",
}


def notes(subject: Subject, rounds: Sequence[Round]) -> Iterator[str]:
    """How to read this run's pictures."""
    problem = subject.run.header.problem
    if any(round_.reasons and round_.reasons.rescaled for round_ in rounds):
        yield (
            "The upper panels are in the objective's units. The bell, EI and rounds.csv are in the "
            "model's: values after any warp and standardising, signed so that higher is better."
        )
    yield (
        "The search scores a finite set of candidates, such as a grid or a table's rows, so its "
        "choice can lie beside the peak of the curve."
    )
    if problem.space.dim > 1:
        yield (
            "Each slice moves one parameter and holds the others at the chosen point. Results "
            "elsewhere are pale, and the band need not pinch at them. A parameter that the chosen "
            "setting does not use has no slice."
        )
    slices = [piece for r in rounds if r.reasons for piece in r.reasons.slices.values()]
    for name, meaning in _DOUBTS.items():
        if any(piece.doubted[name].any() for piece in slices):
            yield meaning
    if any(r.trial.fidelity != problem.full_fidelity for r in subject.run.history.results):
        yield (
            "The curves are for the full fidelity, and results from a lower one are hollow. A "
            "setting that goes on to a higher fidelity need not be at the peak of EI."
        )
    if may_be_lucky(subject.run.history):
        yield (
            "Values are noisy, so the value to beat is the model's best mean at a tried setting, "
            "and any margin for the noise."
        )
