"""One job's part of a sweep, for job arrays."""

from collections import defaultdict

from ctpt.experiments.grid import Job


def shard_of(groups: list[list[Job]], index: int, count: int) -> list[list[Job]]:
    """Part `index` of `count`. The indices may run from 0 or from 1: the last is also the 0th.

    Jobs that need one training always stay together, or two processes would train into one folder.
    Those that share view features do too, unless that would leave a shard idle.
    """
    bundles = _bundles(groups, whole=True)
    if len(bundles) < count:
        bundles = _bundles(groups, whole=False)
    own = {id(job) for bundle in bundles[(index - 1) % count :: count] for job in bundle}
    return [kept for jobs in groups if (kept := [job for job in jobs if id(job) in own])]


def _bundles(groups: list[list[Job]], whole: bool) -> list[list[Job]]:
    bundles: dict[object, list[Job]] = defaultdict(list)
    for place, jobs in enumerate(groups):
        for job in jobs:
            untrained = place if whole else job.folder
            bundles[job.training.folder if job.training else untrained].append(job)
    return list(bundles.values())
