"""The questions. A line of the table makes a command, a Python function, and a kind of run that can be opened."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from kdps.options.keywords import Asking, P
from kdps.options.settings import Settings
from kdps.questions.answers.options import AnswersOptions
from kdps.questions.asking import Prompts, function_for
from kdps.questions.diff.options import ChangeRun, GreedyRun
from kdps.questions.flip.options import FlipOptions
from kdps.questions.measure.options import MeasureOptions
from kdps.questions.opened import AnyModel
from kdps.questions.trace.options import TraceOptions

if TYPE_CHECKING:
    from kdps.runner.run import Run

# The settings of each kind of run. `kdps diff` makes several runs, so it has a function and a command of its own.
QUESTIONS: dict[str, type[Settings]] = {kind.command: kind for kind in (GreedyRun, ChangeRun)}


def _question(kind: Callable[P, Settings]) -> "Asking[Prompts, AnyModel, P, Run]":
    settings = cast(type[Settings], kind)
    QUESTIONS[settings.command] = settings
    return function_for(kind)


answers = _question(AnswersOptions)
flip = _question(FlipOptions)
trace = _question(TraceOptions)
measure = _question(MeasureOptions)


def open_run(folder: Path) -> "Run":
    """The run in the folder, whichever question it asks."""
    # They bring PyArrow, which `kdps --help` can do without.
    from kdps.runner.run import Run
    from kdps.store.manifest import question_in
    from kdps.store.versions import check_known

    name = question_in(folder)
    check_known(folder, [name], QUESTIONS)
    return Run(folder, QUESTIONS[name])
