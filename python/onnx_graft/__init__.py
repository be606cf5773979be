"""Rewrites ONNX models without changing their answers: in files or in memory, with shipped rules or your own."""

from . import patterns, reports
from ._core import Builder, Dim, Match, Node, Value
from ._core import version as __version__
from ._errors import CheckFailed, Error, Refusal, StaleError
from ._operations import Result, explain, explain_folder, merge_lora, optimize, optimize_folder, verify, verify_folder
from ._rules import Rule, RuleCheck, check_rule, find_all, load_rules, parse_rules, rule
from .patterns import Pattern, const, op, var
from .reports import Explanation, FolderExplanation, FolderReport, FolderVerification, MergeReport, Report, Verification

__all__ = [
    "Builder",
    "CheckFailed",
    "Dim",
    "Error",
    "Explanation",
    "FolderExplanation",
    "FolderReport",
    "FolderVerification",
    "Match",
    "MergeReport",
    "Node",
    "Pattern",
    "Refusal",
    "Report",
    "Result",
    "Rule",
    "RuleCheck",
    "StaleError",
    "Value",
    "Verification",
    "__version__",
    "check_rule",
    "const",
    "explain",
    "explain_folder",
    "find_all",
    "load_rules",
    "merge_lora",
    "op",
    "optimize",
    "optimize_folder",
    "parse_rules",
    "patterns",
    "reports",
    "rule",
    "var",
    "verify",
    "verify_folder",
]
