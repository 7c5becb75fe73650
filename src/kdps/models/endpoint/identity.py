"""Makes sure that the model which answers is the one that was asked for."""

import re

from kdps.errors import KdpsError, Notify, PromptError
from kdps.escaping import quoted
from kdps.models.endpoint.probe import Probe

NO_SUCH_MODEL = "kdps-no-such-model"
LONGEST_NAME = 100  # Characters.
_DATE = re.compile(r"[-@](?:\d{4}-\d\d-\d\d|\d\d-\d\d|\d{3,8})$")
_ROUTER = re.compile(r"(?i)(?:^|[/_-])(?:auto|router)\b")  # A name that leaves the choice to the provider.


def check_name(probe: Probe, notify: Notify) -> None:
    """Refuse a name that the server doesn't have, though it answers to it."""
    endpoint = probe.endpoint
    endpoint.ignores_name = probe.once("ignores name", lambda: _ignores_name(probe))
    model = probe.dialect["model"]
    if model and not endpoint.answers_as:
        endpoint.answers_as = model
        if not (is_version_of(model, endpoint.name) or _ROUTER.search(endpoint.name)):
            notify(f"Requests for {endpoint.name} are answered by {quoted(model, LONGEST_NAME)}.")


def check_same_model(probe: Probe, model: str) -> None:
    """Fail a prompt that another model has answered than the first request."""
    endpoint = probe.endpoint
    if not model or _ROUTER.search(endpoint.name):
        return
    first = endpoint.answers_as = endpoint.answers_as or model
    if not (is_version_of(model, first) or is_version_of(first, model)):
        raise PromptError(
            f"The model behind the name changed from {quoted(first, LONGEST_NAME)} to {quoted(model, LONGEST_NAME)}. "
            "Ask for a name that stands for one model, with a new --out."
        )


def is_version_of(served: str, asked: str) -> bool:
    """Whether the served name is the asked one, but for its date, its owner or folder, or its file's ending."""
    served = _plain(served)
    asked = _plain(asked)
    names = (served, _DATE.sub("", served))
    return any(name == asked or name.endswith(f"/{asked}") or asked.endswith(f"/{name}") for name in names)


def _ignores_name(probe: Probe) -> bool:
    """A server that refuses a made-up name has whichever it takes, if only as an alias."""
    endpoint = probe.endpoint
    answered = probe.dialect["model"]
    name = endpoint.name
    listed = list(map(_plain, endpoint.listed))
    is_another = _plain(answered) in listed and not is_version_of(answered, name)
    if _plain(name) in listed and not is_another:
        return False
    if name in endpoint.connection.address.root.path.split("/"):  # Azure's URL names the deployment.
        return False
    try:
        found = endpoint.complete(probe.request({"model": NO_SUCH_MODEL}))
    except KdpsError:
        return False
    served = [found.model] if found.model and NO_SUCH_MODEL not in found.model else endpoint.listed
    if is_another:
        served = [answered]
    if served and not any(is_version_of(each, name) for each in served):
        names = ", ".join(quoted(each, LONGEST_NAME) for each in served[:20])
        raise KdpsError(
            f"{endpoint.connection.url} answers to any name, but it serves {names} and not {quoted(name)}. "
            "Give the name that it serves, or load that model there."
        )
    return True


def _plain(name: str) -> str:
    return re.sub(r"(?:[:-]latest|\.gguf)$", "", name.casefold().replace("\\", "/")).removeprefix("models/")
