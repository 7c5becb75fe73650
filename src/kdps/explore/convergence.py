"""The runs behind `kdps converge`: an exact reference, and one ladder of K for each repeat."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kdps.analysis.records.run import Run
from kdps.runner.observer import Observer
from kdps.runner.pipeline import measure_into
from kdps.runner.spec import ModelSpec
from kdps.store.files import check_owned
from kdps.store.records import Prompt

LADDER = (10, 20, 50, 100, 200, 500, 1000, 2500, 5000, 10_000, 20_000, 50_000, 100_000, 1_000_000)
REFERENCE = "reference"


def measure_ladders(
    folder: Path, prompts: Sequence[Prompt], model: ModelSpec, repeats: int, observer: Observer
) -> tuple[Run, list[Run]]:
    """The reference and the repeats. Each is an ordinary run inside `folder`, and resumes like one."""
    check_owned(folder, REFERENCE, "converge")
    settings, runtime = model.settings, model.runtime
    observer.notify(f"There are {repeats + 1} runs to make: the exact reference, then each repeat.")
    if not runtime.on_ray:  # Load and check it once for all the runs.
        model = replace(model, model=model.checked(observer.notify))
    exact = replace(settings, method="exact").without_unused()[0]
    ladder = (*(k for k in LADDER if k < settings.k), settings.k)
    sampled = replace(settings, method="sample", eta=None, ladder=ladder).without_unused()[0]
    runs = {REFERENCE: exact} | {
        f"repeat-{n + 1}": replace(sampled, seed=settings.seed + n) for n in range(repeats)
    }
    for name, each in runs.items():
        measure_into(folder / name, prompts, replace(model, settings=each), observer)
    reference, *others = (Run(folder / name) for name in runs)
    return reference, others
