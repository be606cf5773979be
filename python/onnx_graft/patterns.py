"""Patterns. Each function is the word of that name in docs/rule-files.md, and builds the same table."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable
from typing import Any, Union

from ._core import Value

__all__ = [
    "ANY",
    "IT",
    "Pattern",
    "around",
    "const",
    "each",
    "ignore",
    "like",
    "local",
    "maybe",
    "node",
    "op",
    "opset",
    "optional",
    "output",
    "outputs",
    "readers",
    "repeat",
    "rest",
    "roots",
    "scalar",
    "scaled",
    "such_as",
    "var",
]

Predicate = Callable[[Value], object]
# A number is a scalar, None an omitted input, `...` all further inputs, and a text is in the rules language.
PatternLike = Union["Pattern", str, float, None, Any]

_predicate_numbers = itertools.count()


class Pattern:
    """Describes a value by the nodes that compute it. `+`, `-`, `*`, `/` and `@` are operators, and `|` is either."""

    def __init__(self, text: str, definitions: str = "") -> None:
        """`definitions` has the `let`s that the text uses, as `explain --suggest` prints them."""
        self.text = text
        self._definitions = dict.fromkeys([definitions])
        self._predicates: dict[int, Predicate] = {}
        self._name: str | None = None

    def where(self, predicate: Predicate, wanted: str | None = None) -> Pattern:
        """Matches only if the predicate accepts the value. A near miss says that it expected `wanted`."""
        number = next(_predicate_numbers)
        wanted = wanted or f"what {getattr(predicate, '__name__', 'a predicate')} accepts"
        pattern = _call("where", self, quoted(wanted), number)
        pattern._predicates[number] = predicate
        return pattern

    def named(self, name: str) -> Pattern:
        return _call("var", quoted(name), self)

    def shaped(self, shape: str) -> Pattern:
        """As in `"B S 3*D"`. A letter used twice is the same size."""
        return _call("shaped", self, quoted(shape))

    def view(self, movement: str) -> Pattern:
        """Under any Reshapes and Transposes that move its indices so, as in `"B S (N H) -> B N S H"`."""
        return _call("view", self, quoted(movement))

    def unshared(self) -> Pattern:
        return _call("unshared", self)

    def __or__(self, other: PatternLike) -> Pattern:
        return _joined(f"({self.text}) | ({as_pattern(other).text})", [self, as_pattern(other)])

    def __add__(self, other: PatternLike) -> Pattern:
        return op.Add(self, other)

    def __radd__(self, other: float) -> Pattern:
        return op.Add(other, self)

    def __sub__(self, other: PatternLike) -> Pattern:
        return op.Sub(self, other)

    def __rsub__(self, other: float) -> Pattern:
        return op.Sub(other, self)

    def __mul__(self, other: PatternLike) -> Pattern:
        return op.Mul(self, other)

    def __rmul__(self, other: float) -> Pattern:
        return op.Mul(other, self)

    def __truediv__(self, other: PatternLike) -> Pattern:
        return op.Div(self, other)

    def __rtruediv__(self, other: float) -> Pattern:
        return op.Div(other, self)

    def __matmul__(self, other: PatternLike) -> Pattern:
        return op.MatMul(self, other)

    def __neg__(self) -> Pattern:
        return op.Neg(self)

    def __repr__(self) -> str:
        return f"Pattern({self.text!r})"


def quoted(text: str) -> str:
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}" for byte in text.encode())
    return f'"{"".join(plain)}"'


def _literal(value: object) -> str:
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Iterable):
        return f"[{', '.join(map(_literal, value))}]"
    raise TypeError(f"an attribute is a number, a text, a list of those or a var, not {value!r}")


def as_pattern(part: PatternLike) -> Pattern:
    if isinstance(part, Pattern):
        return part
    if part is None or part is Ellipsis:
        return Pattern("none" if part is None else "...")
    if not isinstance(part, (str, numbers.Real)):
        raise TypeError(f"expected a pattern, a number or None, not {part!r}")
    return Pattern(part if isinstance(part, str) else _literal(part))


def _joined(text: str, parts: Iterable[Pattern]) -> Pattern:
    whole = Pattern(text)
    for part in parts:
        whole._definitions.update(part._definitions)
        whole._predicates.update(part._predicates)
    return whole


def _call(word: str, *arguments: PatternLike, **attributes: object) -> Pattern:
    parts = [as_pattern(argument) for argument in arguments]
    texts = [part.text for part in parts]
    for name, value in attributes.items():
        if isinstance(value, Pattern) and value._name is None:
            raise TypeError(f"the attribute {name} is a value or a var, not {value!r}")
        is_type = name in ("to", "dtype") and isinstance(value, str) and value.isalnum()
        texts.append(
            f"{quoted(name)}={value.text if isinstance(value, Pattern) else value if is_type else _literal(value)}"
        )
    return _joined(f"{word}({', '.join(texts)})", parts)


class _Operators:
    """`op.Softmax(x, axis=-1)`, and for another domain or a set, `op["com.microsoft::Gelu"]` and `op["Add|Mul"]`."""

    def __getitem__(self, name: str) -> Callable[..., Pattern]:
        return lambda *inputs, **attributes: _call(quoted(name), *inputs, **attributes)

    def __getattr__(self, name: str) -> Callable[..., Pattern]:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


op = _Operators()
ANY = Pattern("_")
IT = Pattern("it")


def var(name: str) -> Pattern:
    """Captures any value, or an attribute. A name used twice is the same value."""
    pattern = _call("var", quoted(name))
    pattern._name = name
    return pattern


def const(name: str | None = None) -> Pattern:
    return _call("const", *[quoted(name)] if name else [])


def scalar() -> Pattern:
    return _call("scalar")


def each(name: str, pattern: PatternLike = ANY) -> Pattern:
    return _call("each", quoted(name), pattern)


def optional(pattern: PatternLike = ANY) -> Pattern:
    return _call("optional", pattern)


def rest(pattern: PatternLike = ANY) -> Pattern:
    return _call("rest", pattern)


def maybe(step: PatternLike, pattern: PatternLike) -> Pattern:
    """`IT` is the value that the step reads."""
    return _call("maybe", step, pattern)


def around(step: PatternLike, pattern: PatternLike) -> Pattern:
    return _call("around", step, pattern)


def repeat(step: PatternLike, pattern: PatternLike, least: int = 0, most: int = 16) -> Pattern:
    return _call("repeat", step, pattern, least, most)


def scaled(name: str, pattern: PatternLike) -> Pattern:
    return _call("scaled", quoted(name), pattern)


def local(names: str, pattern: PatternLike) -> Pattern:
    return _call("local", quoted(names), pattern)


def such_as(pattern: PatternLike, *samples: PatternLike) -> Pattern:
    """The samples show `check_rule` what to build in the pattern's place."""
    return _call("such_as", pattern, *samples)


def roots(*patterns: PatternLike) -> Pattern:
    return _call("roots", *patterns)


def readers(step: PatternLike, pattern: PatternLike, least: int = 2) -> Pattern:
    return _call("readers", step, pattern, least)


def outputs(pattern: PatternLike) -> Pattern:
    return _call("outputs", pattern)


def like(name: str, /, *inputs: PatternLike, **changed: object) -> Pattern:
    """In a replacement: the captured node again, with these inputs."""
    return _call("like", quoted(name), *inputs, **changed)


def node(name: str) -> Pattern:
    """Among an operator's inputs, it captures the node. So do the next three stand there."""
    return _call("node", quoted(name))


def ignore(*attributes: str) -> Pattern:
    return _call("ignore", *map(quoted, attributes))


def opset(first: int, last: int = 2**63 - 1) -> Pattern:
    return _call("opset", first, last)


def output(index: int) -> Pattern:
    return _call("output", index)
