"""The exceptions."""

from __future__ import annotations

import traceback
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._rules import RuleCheck
    from .reports import Report


class Error(Exception):
    """Bad input or bad usage. Nothing was written."""


class CheckFailed(Error):
    """What `verify` or `require` asked of `optimize` does not hold, or a rule is wrong. Nothing was written."""

    def __init__(self, message: str, report: Report | None = None, check: RuleCheck | None = None) -> None:
        super().__init__(message)
        self.report = report
        """For `require`, the whole report. For `verify`, one with only its `verification`."""
        self.check = check
        """For a `Rule`, the result of its `check_rule`."""


class StaleError(Error):
    """A value, node, match or builder was kept beyond the call that it was given to."""


class Refusal(Exception):
    """In a rule's body, it gives up on this match, and the report has its text. In a predicate, it means False."""


def describe(error: BaseException) -> str:
    """The text of an exception from a body, for a report."""
    text = str(error)
    if not isinstance(error, Refusal):
        places = [f", at {frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        text = f"{type(error).__name__}: {text}{''.join(places[-1:])}"
    return text.encode(errors="replace").decode()
