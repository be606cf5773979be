"""The types of the reports, which are the command's JSON. docs/command.md and its neighbours explain the fields."""

from __future__ import annotations

from typing import Any, TypedDict


class _Place(TypedDict):
    rule: str
    node: str
    scope: str
    matched: list[str]


class Event(_Place, total=False):
    """A refusal has a `reason`, and a note has a `text`."""

    reason: str
    text: str


class Output(TypedDict):
    name: str
    error: float | None
    noise: float
    fault: str
    compared: int
    both_nan: int
    skipped: int


class Verification(TypedDict, total=False):
    """For a folder, `verify` gives the keys of a FolderVerification."""

    passed: bool
    tolerance: float
    rewrites: int
    runs: list[str]
    left_out: list[str]
    outputs: list[Output]
    failures: list[str]
    components: list[Verification]
    path: str


class Assumption(TypedDict):
    name: str
    promise: str


class Tally(TypedDict):
    rule: str
    count: int


class Quantized(TypedDict):
    weight: str
    scope: str
    elements: int
    bits: int
    error: float


class Agreement(TypedDict):
    error: float
    tokens: int
    same_top_tokens: int


class Report(TypedDict, total=False):
    """For a folder, `optimize` gives the keys of a FolderReport."""

    nodes_before: int
    nodes_after: int
    fired: list[Event]
    refused: list[Event]
    unfused: list[Event]
    kept: list[Event]
    notes: list[Event]
    assumptions: list[Assumption]
    needs: str
    cleaned: list[Tally]
    bugs: list[Event]
    quantized: list[Quantized]
    agreement: Agreement
    data_file: str
    left_over: list[str]
    verification: Verification
    components: list[Report]
    path: str


class Finding(TypedDict):
    kind: str
    rule: str
    text: str
    faults: list[dict[str, Any]]
    nodes_right: int
    nodes_in_all: int | None
    taken_by: str | None
    lifted_by: list[str]
    sites: list[dict[str, Any]]


class Explanation(Report):
    target: str
    findings: list[Finding]
    remarks: list[str]
    coverage: dict[str, Any] | None


class FolderReport(TypedDict):
    """Each component has its `path`, here and in the next two."""

    components: list[Report]


class FolderVerification(TypedDict):
    passed: bool
    components: list[Verification]


class FolderExplanation(TypedDict):
    components: list[Explanation]


class Omission(TypedDict):
    part: str
    layer: str
    reason: str


class AdapterReport(TypedDict):
    path: str
    layers: int
    applied: int
    foreign: list[Omission]
    missing: list[Omission]
    notes: list[str]


class MergeReport(TypedDict):
    adapters: list[AdapterReport]
