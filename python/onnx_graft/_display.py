"""Results that show the command's summary in a notebook."""

from __future__ import annotations

import html
from typing import Any


class Summarized:
    summary: str

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.summary.rstrip())

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary)}</pre>"


class SummarizedDict(Summarized, dict[str, Any]):
    """A report. It is a plain dict in all else."""
