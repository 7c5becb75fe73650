"""How a request ended, from its finish reason or its error. Only one that wasn't delivered may be sent again."""

import re

from kdps.store.replies import Ending

_REASONS: dict[Ending, str] = {
    "stop": "stop tool_calls tool_call function_call eos eos_token stop_sequence end_turn tool_use complete",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "filter": "content_filter content_filtered safety recitation prohibited_content blocklist spii sensitive "
    "refusal guardrail_intervened",
    "malformed": "function_call_filter malformed_function_call unexpected_tool_call",
}
_BY_REASON = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons.split()}
UNDELIVERED = ("abort", "insufficient_system_resource", "network_error")  # The server's own failures.

_IN_ERRORS: dict[Ending, re.Pattern[str]] = {
    "filter": re.compile(
        r"content[_ ](?:filter|policy|management policy)|invalid_prompt|data_inspection_failed|content exists risk"
        r"|prohibited_content|was flagged|violated guardrail",
        re.IGNORECASE,
    ),
    "malformed": re.compile(
        r"tool_use_failed|json_validate_failed|output_parse_failed|malformed_function_call"
        r"|(?:error parsing|failed to parse) (?:tool call|input at pos)",
        re.IGNORECASE,
    ),
    "length": re.compile(r"could not finish the message", re.IGNORECASE),
}


def ending_of_reason(reason: str) -> Ending:
    """Gemini adds a detail after a colon."""
    return _BY_REASON.get(reason.partition(":")[0].strip().lower(), "unknown")


def ending_of_error(error: str) -> Ending | None:
    """The outcome that an error's body reports, if it is about the prompt or the reply and not about the service."""
    return next((ending for ending, pattern in _IN_ERRORS.items() if pattern.search(error)), None)
