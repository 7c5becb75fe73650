"""The function that tells what a change to a model did to its answers."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from kdps.options.keywords import comparing
from kdps.questions.asking import Prompts, as_shown, read_for
from kdps.questions.diff.models import Rivals, name_of, named_rivals, specs_of
from kdps.questions.diff.options import DiffOptions
from kdps.questions.opened import AnyModel

if TYPE_CHECKING:
    from kdps.questions.diff.report.folder import DiffFindings


@comparing(DiffOptions)
def diff(prompts: Prompts, model: AnyModel, against: Rivals, options: DiffOptions) -> DiffFindings:
    """Find which greedy responses and answers a change to the model changed, and how far its tables moved.

    Args:
        prompts: As for `measure`.
        model: The model from before the change. Its own options may follow a name, as in "NAME,dtype=bfloat16".
        against: A changed model, a list of them, or a dict that names each.
        out: The folder for the runs, the tables and report.html, which is resumed if it exists.
        **options: The options of `kdps diff`. With a limit such as `max_broken=0.01`, `passed` is True or False.

    Returns:
        What `kdps diff --json` prints, with the table `prompts` and the `figures` by name.
    """
    from kdps.grading.defaults import with_default_rule
    from kdps.questions.diff.report.folder import write_diff
    from kdps.questions.diff.runs import DiffFolder
    from kdps.report.comparing import check_groups
    from kdps.report.progress import ProgressBar

    rivals = named_rivals(against)
    with ProgressBar(shown=options.progress) as bar, ExitStack() as stack:
        rows, options = read_for(prompts, options, bar.notify)
        options.check_targets()
        check_groups(rows, options.by)
        if options.choices and options.answer is None:
            options = with_default_rule(options, rows)
        first, *others = specs_of([model, *rivals.values()], options)
        rows, first = as_shown(rows, first)
        out = Path(options.out or stack.enter_context(tempfile.TemporaryDirectory(prefix="kdps-")))
        folder = DiffFolder(out, rows, options, bar)
        found = folder.measure(name_of(model), first, dict(zip(rivals, others, strict=True)))
    table = found.prompt_table()
    figures = {} if options.out is None else write_diff(found, table, out, options.format)
    return {**found.summary, "prompts": table, "figures": figures}
