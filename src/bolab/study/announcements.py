"""What a study tells its user: what changed since the last time, and how its runs ended."""

from collections import Counter

from bolab.store.manifest import Manifest
from bolab.study.notices import notify
from bolab.study.plan import Plan
from bolab.study.standing import Standing


def announce_changes(earlier: Manifest, now: Manifest) -> None:
    before, after = _digests(earlier), _digests(now)
    changed = (key[0] for key in after if before.get(key, after[key]) != after[key])
    for name in dict.fromkeys(changed):
        notify(f"{name} has changed (its settings, code or data), so its last runs are not reused")
    upgrades = [
        f"{package} {version} (now {now.versions[package]})"
        for package, version in earlier.versions.items()
        if now.versions.get(package, version) != version
    ]
    if upgrades and {entry.journal for entry in earlier.runs} & {e.journal for e in now.runs}:
        notify(f"keeping runs made with {', '.join(upgrades)}; for new ones, give another output=")


def _digests(manifest: Manifest) -> dict[tuple[str, ...], str]:
    """A journal's name is the digest of its objective, that of its optimiser, and its seed."""
    digests: dict[tuple[str, ...], str] = {}
    for entry in manifest.runs:
        objective, _, rest = entry.journal.partition("-")
        digests[(entry.objective,)] = objective
        digests[entry.optimizer, entry.objective] = rest.partition("-")[0]
    return digests


def announce_endings(plan: Plan, standings: dict[str, Standing]) -> int:
    exhausted, failed = Counter[str](), []
    for entry in plan.entries:
        found, pair = standings[entry.journal], f"{entry.optimizer} on {entry.objective}"
        if cause := entry.error or found.error:
            failed.append(f"{pair}, seed {entry.seed}: {cause}")
        elif found.exhausted_after is not None and not exhausted[pair]:
            exhausted[pair] += 1
            trials = f"{found.exhausted_after:,} trials"
            notify(f"{pair} stopped after {trials}: the space is exhausted, no new setting is left")
    if failed:
        notify(f"{len(failed):,} of {len(plan.entries):,} runs failed. First: {failed[0]}")
    return len(failed)
