"""Rules, their check, and the search for a pattern."""

from __future__ import annotations

import dataclasses
import os
import pathlib
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Union

from . import _core
from ._core import Builder, Match, Value
from ._display import Summarized
from ._errors import CheckFailed, Error
from ._models import Model, StrPath, path_and_bytes
from ._progress import Progress, reporting
from .patterns import PatternLike, Predicate, as_pattern, quoted

Body = Callable[[Match, Builder], Union[Value, Sequence[Value]]]
Stage = Literal["clean", "weights", "recognize", "fuse", "pack", "layout", "lower"]


class Source(NamedTuple):
    """One rule in the rules language. With a body, the text ends after the pattern."""

    text: str
    predicates: tuple[tuple[int, Predicate], ...] = ()
    body: Body | None = None


def _source(head: str, pattern: PatternLike, condition: str | None, replacement: PatternLike | Body) -> Source:
    parts = [as_pattern(pattern)] + ([] if callable(replacement) else [as_pattern(replacement)])
    lines = [*{text: None for part in parts for text in part._definitions}, f"rule {head}:", parts[0].text]
    lines += [f"if {condition}"] if condition else []
    lines += [f"=> {part.text}" for part in parts[1:]]
    return Source("\n".join(lines), tuple(parts[0]._predicates.items()), replacement if callable(replacement) else None)


@dataclasses.dataclass(frozen=True, repr=False)
class RuleCheck(Summarized):
    """It is true if the rule passed. For one that failed, `summary` has a small graph and its input."""

    passed: bool
    compared: int
    failures: int
    summary: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.summary


class Rule:
    """Replaces what `pattern` matches: with another pattern, or with what a body `(match, builder)` returns."""

    def __init__(
        self,
        name: str,
        pattern: PatternLike,
        replacement: PatternLike | Body,
        *,
        condition: str | None = None,
        stage: Stage | None = None,
        follows: Sequence[str] = (),
        may_recompute: bool = False,
        check: bool = True,
    ) -> None:
        """`condition` is the `if` of the rules language. With `check`, it must pass `check_rule` before it is used."""
        if condition and callable(replacement):
            raise Error("a rule with a body states its conditions there, with `require`")
        options = [f"stage={quoted(stage)}"] if stage else []
        options += [f"follows={quoted(follows if isinstance(follows, str) else ' '.join(follows))}"] if follows else []
        options += ["may_recompute"] if may_recompute else []
        options += [] if check else ["unchecked"]
        self.name = name
        self._source = _source(f"{quoted(name)}({', '.join(options)})", pattern, condition, replacement)
        self._needs_check = check
        _core.validate(self._source)

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"

    def _require_checked(self, progress: Progress | bool) -> None:
        if self._needs_check and not (check := check_rule(self, progress=progress)):
            hint = "" if check.failures else "pass examples to check_rule first, or make the rule with check=False"
            raise CheckFailed(f"the rule {check.summary}{hint}".strip(), check=check)


def rule(
    pattern: PatternLike,
    *,
    name: str | None = None,
    stage: Stage | None = None,
    follows: Sequence[str] = (),
    may_recompute: bool = False,
    check: bool = True,
) -> Callable[[Body], Rule]:
    """A decorator that makes a Rule of a body. The function `fuse_silu` gives the name `fuse-silu`."""

    def decorate(body: Body) -> Rule:
        own_name = name or body.__name__.replace("_", "-")
        return Rule(own_name, pattern, body, stage=stage, follows=follows, may_recompute=may_recompute, check=check)

    return decorate


def _rules_in(text: bytes, name: str) -> list[Rule]:
    rules = []
    for own_name, own_text, is_unchecked in _core.split_rules(text, name):
        parsed = Rule.__new__(Rule)
        parsed.name, parsed._source, parsed._needs_check = own_name, Source(own_text), not is_unchecked
        rules.append(parsed)
    return rules


def parse_rules(text: str) -> list[Rule]:
    """The rules of a text in the rules language."""
    return _rules_in(text.encode(), "rules")


def load_rules(path: StrPath) -> list[Rule]:
    """The rules of a file."""
    try:
        return _rules_in(pathlib.Path(path).read_bytes(), os.fsencode(path).decode(errors="replace"))
    except OSError as error:
        raise Error(f"cannot open {os.fspath(path)!r}: {error.strerror}") from error


def check_rule(
    rule: Rule,
    *,
    examples: Sequence[Model] = (),
    seed: int = 1,
    graphs: int = 24,
    non_finite: bool = True,
    progress: Progress | bool = True,
) -> RuleCheck:
    """Applies the rule to graphs that are generated from its pattern, and compares the answers on hostile numbers."""
    models = [path_and_bytes(example, None) for example in examples]
    with reporting(progress) as callback:
        check = RuleCheck(*_core.check_rule(rule._source, models, seed, graphs, non_finite, callback))
    rule._needs_check = not check.passed and (rule._needs_check or check.failures > 0)
    return check


def find_all(pattern: PatternLike, model: Model, *, data_folder: StrPath | None = None) -> list[Match]:
    """A match for each value at which the pattern matches, in the model as it is. They stay valid."""
    return _core.find_all(
        _source("search", pattern, None, lambda match, _: match.root), path_and_bytes(model, data_folder)
    )
