"""What a run puts on the page. Its view has the words."""

from collections.abc import Sequence

from kdps.cells import lookup
from kdps.escaping import visible
from kdps.options.groups import Thresholds
from kdps.report.findings import findings, preface
from kdps.report.page.content import Column, Line, Panel, as_text, column
from kdps.report.summary import Summary
from kdps.report.view import Finding, View
from kdps.store.records import Prompt, R


def panel(view: View[R], results: Sequence[R] | None = None, named: Sequence[str] = ()) -> Panel:
    """The panel of these results, or of all. Of the input's other columns it has those that are `named`."""
    run = view.run
    summary = Summary(view, 0, None)
    listing = view.listing
    results = listing.first(run.scan(), view.rank) if results is None else list(listing.count(results))
    prompts = run.prompts.take([result.index for result in results])

    def linked(finding: Finding) -> list[int]:
        return [each.index for each in results if finding.about and not each.error and finding.about(each)]

    lines = [
        Line([each.text.strip()], linked(each), "indented" if each.text.startswith(" ") else "")
        for each in findings(view, summary, Thresholds())
    ]
    lines += (Line([each.text], linked(each), "doubt") for each in summary.advice())
    lines.append(Line([" ".join(preface(view, summary))], look="quiet"))
    rows = table(view, results, prompts, input_columns(prompts, named))
    return about(view) | rows | {"subject": view.subject, "tiles": view.tiles(), "lines": lines}


def table(
    view: View[R], results: Sequence[R], prompts: Sequence[Prompt], further: Sequence[Column] = ()
) -> Panel:
    """The table and the cards, with `further` columns."""
    cards = map(view.whole_card, results, prompts)
    return view.listing.panel(results, [result.index for result in results], prompts, cards) | {
        "columns": [*view.columns(results, prompts), *further],
        "order": sorted(range(len(results)), key=lambda at: view.rank(results[at])),
        "sorted": view.order(),
    }


def about(view: View[R]) -> Panel:
    """The parts of a panel that say what the run measured."""
    manifest, settings = view.manifest, view.settings
    idle = {*settings.unused(), *([] if settings.thinking == "greedy" else ["max_thought_tokens"])}
    shown = {name: option.flag for name, option in settings.offered().items() if name not in idle}
    values = settings.stored_values().items()
    given = {
        shown[name]: value for name, value in values if name in shown and value not in (None, "", (), {})
    }
    facts = {"tolerance, nats": manifest.tolerance, "device": manifest.device, "created": manifest.created}
    return {
        "name": visible(view.run.path.resolve().name),
        "heading": manifest.model,
        "method": view.describe(),
        "settings": [
            (name, as_text(value) or "") for name, value in {**given, **facts, **manifest.versions}.items()
        ],
    }


def input_columns(prompts: Sequence[Prompt], named: Sequence[str]) -> list[Column]:
    """Only those that are `named`. A page gets passed on, and the others may be private."""
    return [
        column(name, [lookup(prompt.columns, name) for prompt in prompts]) for name in dict.fromkeys(named)
    ]
