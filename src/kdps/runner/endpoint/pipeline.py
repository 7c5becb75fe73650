"""Measures prompts at a chat endpoint. Results are always worked out anew, from the stored replies and any others."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kdps.errors import Notify, PromptError
from kdps.models.endpoint.account import Account
from kdps.models.endpoint.chat import Chat
from kdps.models.endpoint.client import Endpoint
from kdps.models.endpoint.requests import sampler_values
from kdps.options.groups import Sampling
from kdps.options.sampler_words import ENDPOINT, values_in_words
from kdps.options.settings import Settings
from kdps.runner.backlog import Backlog, Observer
from kdps.runner.endpoint.costs import costs_told
from kdps.runner.endpoint.exchanges import Exchanges
from kdps.runner.pipeline import decided, settings_for
from kdps.runner.question import Question, question_of, question_type
from kdps.store.manifest import MANIFEST, EndpointFacts, Fingerprint, Manifest
from kdps.store.parts import PROMPTS
from kdps.store.prompt_table import PromptTable
from kdps.store.reader import prompts_in
from kdps.store.records import Prompt, Result, digest
from kdps.store.replies import ReplyStore, remove_replies
from kdps.store.versions import VERSION
from kdps.store.writer import RunWriter, writing_run

TOLERANCE = 0.005  # Of a gap between two entries of an endpoint's table.
# The options that may change in a folder, since they decide only how many replies are read, and how.
_OF_THE_READING = (
    "answer",
    "answer_reason",
    "target",
    "target_as",
    "choices",
    "budget",
    "max_tries",
    "max_edits",
)


def measure_at_endpoint(
    folder: Path,
    prompts: Sequence[Prompt],
    endpoint: Endpoint,
    settings: Settings,
    observer: Observer,
    *,
    shared: Path | None = None,
    follows: datetime | None = None,
) -> None:
    """Start or resume the run in `folder`. One that `follows` another takes its time, and replaces any run there.

    Runs that keep their replies in a `shared` folder leave it to their caller to tell the costs.
    """
    prompts, notify = PromptTable.of(prompts), observer.notify
    settings = settings_for(prompts, settings, notify)
    with writing_run(folder, type(settings)) as writer, ExitStack() as stack:
        if writer.manifest and not follows:
            writer.manifest.check_model(folder, _fingerprint(endpoint, settings))
            _check_prompts(writer, writer.manifest, prompts)
        if shared is None:
            each = question_type(settings).most_requests(settings, prompts)
            stack.enter_context(costs_told(endpoint, len(prompts), each, notify))
            stack.callback(_leave_nothing_unless_begun, folder)
        store = stack.enter_context(closing(ReplyStore(shared or folder)))
        account = Account(endpoint, store)
        stack.callback(account.save)
        chat = Chat(account, settings, prompts, notify)
        manifest = _manifest(chat, prompts, follows or _after(writer.manifest), notify)
        if writer.manifest and not follows:
            _check_settings(writer, writer.manifest, manifest)
        writer.discard()
        writer.begin(manifest, prompts)
        stack.callback(lambda: replace(manifest, endpoint=_facts(chat)).write(folder))
        with closing(Exchanges[Result](chat, settings.batch_size, notify)) as exchanges:
            question = question_of(manifest)
            _measure(chat, question, exchanges, Backlog(prompts, question, writer, observer))


def try_endpoint(
    folder: Path, prompts: PromptTable, endpoint: Endpoint, settings: Settings, notify: Notify
) -> None:
    """Make the checks that a run would begin with. Their findings stay with the endpoint, and in that folder."""
    settings = settings_for(prompts, settings, notify)
    with closing(ReplyStore(folder)) as store:
        account = Account(endpoint, store)
        try:
            chat = Chat(account, settings, prompts, notify)
            if isinstance(settings, Sampling):
                chat.prepare_draws(prompts)
        finally:
            account.save()


def _measure(chat: Chat, question: Question[Result], exchanges: Exchanges[Result], backlog: Backlog) -> None:
    while True:
        for replies, ended in exchanges.run((at, question.exchange(chat, prompt)) for at, prompt in backlog):
            results = (
                (at, question.failure(str(each)) if isinstance(each, PromptError) else each)
                for at, each in ended
            )
            backlog.record(replies, [(at, result, None) for at, result in results])
        if not backlog.next_round():
            return


def _manifest(chat: Chat, prompts: PromptTable, created: datetime, notify: Notify) -> Manifest:
    endpoint, settings = chat.account.endpoint, chat.settings
    manifest = Manifest(
        model=endpoint.name,
        settings=settings.changed(sampler_origin=values_in_words(chat.sampler)),
        prompt_count=len(prompts),
        prompt_digest=digest(prompts, settings.deciding_columns(prompts.column_names)),
        fingerprint=_fingerprint(endpoint, settings),
        server=ENDPOINT,
        tolerance=TOLERANCE,
        device="server",
        created=created.isoformat(),
        versions={"kdps": VERSION},
    )
    manifest = replace(manifest, settings=question_of(manifest).decided_at(chat, prompts))
    manifest = decided(manifest, prompts, notify)
    if isinstance(settings, Sampling) and not manifest.settings.scores_choices:
        chat.prepare_draws(prompts)
    return replace(manifest, endpoint=_facts(chat))


def _leave_nothing_unless_begun(folder: Path) -> None:
    if not (folder / MANIFEST).exists():
        remove_replies(folder)


def _fingerprint(endpoint: Endpoint, settings: Settings) -> Fingerprint:
    return {**endpoint.fingerprint, "sampler": values_in_words(sampler_values(settings, endpoint.owner))}


def _facts(chat: Chat) -> EndpointFacts:
    chat.account.save()
    return {
        "at_once": chat.at_once,
        "repeats": chat.repeats,
        "thinks": chat.thinks,
        "without_watermark": chat.lifts_watermark,
        "varies_at_zero": chat.account.endpoint.varies_at_zero,
        **chat.account.usage,
    }


def _after(old: Manifest | None) -> datetime:
    """A time that isn't the old run's, so that any runs which follow that one start anew."""
    now = datetime.now(UTC).replace(microsecond=0)
    return max(now, datetime.fromisoformat(old.created) + timedelta(seconds=1)) if old else now


def _check_prompts(writer: RunWriter, old: Manifest, prompts: PromptTable) -> None:
    """Refuse other prompts. Their targets may differ."""
    if (writer.folder / PROMPTS).exists() and digest(prompts_in(writer.folder), ()) != digest(prompts, ()):
        old.check_request(writer.folder, old.settings, "")


def _check_settings(writer: RunWriter, old: Manifest, new: Manifest) -> None:
    reading = {name: value for name, value in old.settings if name in _OF_THE_READING}
    old.check_request(writer.folder, new.settings.changed(**reading), old.prompt_digest)
