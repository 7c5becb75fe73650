"""All the single edits of a prompt, including typos and dropped words, which may change meaning."""

import random
from collections.abc import Iterator
from itertools import chain, zip_longest

from kdps.cells import fold, is_missing, lookup, structured
from kdps.errors import PromptError
from kdps.prompts.template import LISTED, Part, parts_of
from kdps.questions.flip.edits.edit import Change, Edit, Region
from kdps.questions.flip.edits.harmless import WORD, harmless_edits
from kdps.questions.flip.edits.kinds import KINDS
from kdps.questions.flip.edits.listing import Listing, other_orders
from kdps.questions.flip.options import FlipOptions
from kdps.store.records import Prompt


class Catalogue:
    """The `regions` of a prompt that may change, and its `edits`.

    The kinds take turns in `edits`, each in a fixed shuffle, so that the first few are a fair
    sample. A prompt `is_continued` if the model's response follows its last character.
    """

    def __init__(
        self, prompt: Prompt, settings: FlipOptions, listing: Listing, *, is_continued: bool
    ) -> None:
        self._prompt = prompt
        self._settings = settings
        self._is_continued = is_continued
        self.regions: list[Region] = []
        found = [Edit("order", (), tools=order) for order in other_orders(len(prompt.tools))]
        for start, part in self._editable(listing):
            if part.is_listing:
                found += listing.edits(start, prompt.text.replace(part.text, ""))
            elif part.text.strip():
                region = Region(prompt.text, start, start + len(part.text))
                self.regions.append(region)
                found += self._edits_in(region)
        kinds = [kind for kind in KINDS if kind in settings.edits]
        groups = [[edit for edit in dict.fromkeys(found) if edit.kind == kind] for kind in kinds]
        for group in groups:
            random.Random(0).shuffle(group)
        self.edits: list[Edit] = list(filter(None, chain.from_iterable(zip_longest(*groups))))

    def _editable(self, listing: Listing) -> Iterator[tuple[int, Part]]:
        template = self._settings.template
        chosen = set(map(fold, self._settings.fields))
        if self._prompt.messages and self._prompt.messages[-1]["role"] == "tool":
            return  # No edit of a tool's result is harmless.
        if template is None:
            listed = f"\n{listing}" if self._settings.lists_choices else ""
            question = self._prompt.text.removesuffix(listed)
            yield 0, Part(question)
            if listed:
                yield len(question) + 1, Part(str(listing), is_listing=True)
            return
        start = 0
        for part in parts_of(template, self._prompt.columns, str(listing)):
            name = LISTED if part.is_listing else part.field
            if name is not None and (not chosen or fold(name) in chosen):
                yield start, part
            start += len(part.text)

    def _edits_in(self, region: Region) -> Iterator[Edit]:
        is_continued = self._is_continued and not region.text[region.end :].strip()
        yield from harmless_edits(region, is_continued=is_continued)
        yield from typo_edits(region)
        yield from drop_edits(region)
        for text in self._variants():
            yield Edit("variant", (Change(region.start, region.end, text),))

    def _variants(self) -> list[str]:
        """The row's paraphrases: a list of texts, one text, or none."""
        if self._settings.variants is None:
            return []
        cell = lookup(self._prompt.columns, self._settings.variants)
        listed = structured(cell)
        items = listed if isinstance(listed, list | tuple) else [cell]
        texts = [item for item in items if not is_missing(item)]
        if not all(isinstance(text, str) for text in texts):
            raise PromptError(
                f"The variants must be a text or a list of texts, not {str(cell)[:60]}. Mend the row."
            )
        return [text for text in map(str, texts) if text.strip()]


_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {
    key: row[at + 1] if row[at + 1 :] else row[at - 1] for row in _KEY_ROWS for at, key in enumerate(row)
}
_BESIDE |= {key.upper(): other.upper() for key, other in _BESIDE.items()}


def typo_edits(region: Region) -> Iterator[Edit]:
    """Delete or double each letter, swap it with the next, or hit its QWERTY neighbour."""
    for word in region.find(WORD):
        text = word[0]
        slips = [
            text[:at] + slip
            for at, key in enumerate(text)
            for slip in (
                text[at + 1 :],
                key + text[at:],
                text[at + 1 : at + 2] + key + text[at + 2 :],
                _BESIDE.get(key, key) + text[at + 1 :],
            )
        ]
        for slip in dict.fromkeys(slips):
            if slip not in ("", text):
                yield Edit("typo", (region.change(word.span(), slip),))


def drop_edits(region: Region) -> Iterator[Edit]:
    """Each word or number left out, with the space before it, or else the one after."""
    words = list(region.find(r"( ?)\w+(?:['’.,-]\w+)*(?=( ?))"))
    if len(words) > 1:
        for word in words:
            end = word.end() if word[1] else word.end(2)
            yield Edit("drop", (region.change((word.start(), end), ""),))
