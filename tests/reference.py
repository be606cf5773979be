"""Checks docs/reference-*.md against the public declarations of the headers, and prints the rows that are missing.

A row has one or more declarations, each in backticks and joined by <br>, and then a description. It stands under the
heading of its header. The headers are tokenized and not compiled, so both sides of an #if count.
"""

import collections
import dataclasses
import itertools
import pathlib
import re
import sys
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).parents[1]
TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/) | (?P<skip>^\#(?:\\\n|[^\n])* | \[\[\w+[^\]]*\]\])
      | R"(?P<fence>\w*)\(.*?\)(?P=fence)" | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \d[\w.']*
      | (?:\w+::)*operator\b(?:\(\)|[^(]+) | \(\*[\w:]+\) | ~?\w+(?:::~?\w+)* | -> | << | [=!<>]= | \S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
TYPES = ("struct", "class", "union", "enum")
UNSAID = ("inline", "GRAFT_HOST_DEVICE")
LONGEST_VALUE = 40  # an initializer or base that is longer, or that names a detail, is cut short with "..."


@dataclasses.dataclass
class Token:
    """A qualified name, the `(*name)` of a function pointer, a sign, or a pair of brackets with all that they hold."""

    text: str
    space: str = ""
    comment: str = ""
    inner: list["Token"] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Entry:
    heading: str
    name: str
    signature: str
    description: str = dataclasses.field(compare=False)


def tokenize(source: str) -> list[Token]:
    stack, end, comment = [Token("")], 0, ""
    for found in TOKEN.finditer(source):
        text, gap, end = found[0], source[end : found.start()], found.end()
        if text.startswith("///"):
            comment += text[3:]
        elif text in (")", "]", "}"):
            stack.pop().text += text
        elif not (found["comment"] or found["skip"]):
            token, comment = Token(text, " " if gap else "", comment), ""
            stack[-1].inner.append(token)
            if text in ("(", "[", "{"):
                stack.append(token)
    return stack[0].inner


def spell(tokens: list[Token]) -> str:
    parts = (t.space + (t.text[0] + spell(t.inner) + t.text[1] if t.inner else t.text) for t in tokens)
    return "".join(parts).strip()


def outline(tokens: list[Token]) -> list[str]:
    """The text of each token, but "" for a template's parameters or arguments and for a requires-expression's parts."""
    words, depth = [], 0
    for index, token in enumerate(tokens):
        before = [earlier.text for earlier in tokens[max(index - 3, 0) : index]]
        is_required = before[-2:] == ["requires", "requires"] or before == ["requires", "requires", "()"]
        depth += token.text == "<" and (not token.space or before[-1:] == ["template"])  # `a < b` has spaces
        words.append("" if depth or is_required else token.text)
        depth -= token.text == ">" and depth > 0
    return words


def name_at(words: list[str]) -> int:
    """The index of the name that a declaration declares."""
    name = 0
    for index, word in enumerate(words):
        if word in ("=", ":", "{}", "()", "[]", ";") and words[index - 1] not in ("decltype", "requires"):
            break
        if re.match(r"~?\w|\(\*", word) and word != "final":
            name = index
    return name


def statements(tokens: list[Token]) -> Iterator[list[Token]]:
    start = 0
    for end, (token, following) in enumerate(itertools.pairwise([*tokens, Token("")]), 1):
        is_label = token.text == ":" and tokens[start].text in ("public", "protected", "private")
        is_body = token.text == "{}" and following.text not in (";", ",", "{}", "()")
        if token.text == ";" or is_label or (is_body and outline(tokens[start:end])[-1]):
            yield tokens[start:end]
            start = end


def split(tokens: list[Token]) -> Iterator[list[Token]]:
    commas = [index for index, word in enumerate(outline(tokens)) if word == ","]
    return filter(None, (tokens[start + 1 : end] for start, end in itertools.pairwise([-1, *commas, len(tokens)])))


def entry(heading: str, owner: str, tokens: list[Token]) -> Entry:
    """A declaration as the reference writes it: on one line, without a body, and with `owner` before its name."""
    comment = " ".join("".join(token.comment for token in tokens).split())
    tokens = [t for t in tokens if t.text not in (";", *UNSAID)]
    words = outline(tokens)
    at = name_at(words)
    own = words[at].strip("(*)") if words[at].startswith("(") else words[at]
    name = own if "friend" in words or "::" in own else owner + own
    tokens[at] = Token(words[at].replace(own, name), tokens[at].space)
    value = next((i for i in range(at, len(words)) if words[i] in ("=", ":", "{}")), len(words))
    rest = spell(tokens[value:])
    if words[at + 1 : at + 2] == ["()"] and "=" not in words:
        tokens = tokens[:value]  # without the body and the member initializers
    elif (len(rest) > LONGEST_VALUE or "detail::" in rest) and "using" not in words:
        short = re.sub(r'<("[^"]*", )?.*>', r"<\1...>", rest) if rest[0] == ":" else "= ..."
        tokens[value:] = [Token("{...}") if rest[0] == "{" else Token(short, " ")]
    return Entry(heading, name, spell(tokens), comment)


def declarations(tokens: list[Token], header: str, space: str, owner: str = "", public: bool = True) -> Iterator[Entry]:
    heading = f"`<{header}>`" + ("" if space == "::graft" else f", namespace `{space[2:]}`")
    for statement in statements(tokens):
        words = outline(statement)
        name = words[name_at(words)]
        if words[0] in ("public", "protected", "private"):
            public = words[0] == "public"
        elif words[0] == "namespace":
            if "detail" not in name.split("::"):
                yield from declarations(statement[-1].inner, header, f"{space}::{name}")
        elif not public or not space or words[0] in (";", "static_assert") or words[:2] == ["using", "namespace"]:
            continue
        elif "::" in name and "using" not in words:
            continue  # it defines what is declared elsewhere
        elif not any(word in TYPES for word in words):
            first, *others = split(statement) if words[name_at(words) + 1] != "()" else [statement]  # `int a, b;`
            for declarator in [first, *(first[: name_at(words)] + other for other in others)]:
                yield entry(heading, owner, declarator)
        elif "{}" in words:
            body = words.index("{}")
            yield entry(heading, owner, statement[:body])
            if "enum" in words:
                yield from (entry(heading, f"{owner}{name}::", part) for part in split(statement[body].inner))
            else:
                yield from declarations(statement[body].inner, header, space, f"{owner}{name}::", "class" not in words)


def declared() -> list[Entry]:
    return [
        found
        for folder in (ROOT / "include", ROOT / "rules")
        for path in sorted([*folder.rglob("*.hpp"), *folder.rglob("*.cuh")])
        for found in declarations(tokenize(path.read_text()), path.relative_to(folder).as_posix(), "")
    ]


def documented() -> Iterator[Entry]:
    for page in sorted(ROOT.glob("docs/reference-*.md")):
        heading = ""
        for line in page.read_text().splitlines():
            if line.startswith("## "):
                heading = line[3:]
            elif line.startswith("| `"):
                cell, *description = re.split(r"(?<!\\)\|", line[1:])
                for text in re.findall(r"`([^`]+)`", cell.replace(r"\|", "|")):
                    tokens = tokenize(text)
                    yield Entry(heading, entry(heading, "", tokens).name, spell(tokens), "".join(description).strip())


def row(found: Entry) -> str:
    cells = (f"`{found.signature}`", found.description.removesuffix("."))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page_for(heading: str) -> str:
    """The page that has the header, or else the one with the most headers of the nearest folder."""
    pages = {page.name: page.read_text() for page in sorted(ROOT.glob("docs/reference-*.md"))}
    start = heading
    while not any(f"## {start}" in text for text in pages.values()) and start:
        start = start[: start.rfind("/", 0, -1) + 1]
    return max(pages, key=lambda name: pages[name].count(f"## {start}"), default="reference-*.md")


def faults(code: list[Entry], reference: list[Entry]) -> Iterator[tuple[str, str]]:
    """Each fault, after the heading that it concerns."""
    missing = collections.Counter(code) - collections.Counter(reference)
    surplus = list((collections.Counter(reference) - collections.Counter(code)).elements())
    for new in missing:
        old = next((old for old in surplus if (old.heading, old.name) == (new.heading, new.name)), None)
        if old:
            surplus.remove(old)
            yield new.heading, f"changed: {new.name} was `{old.signature}`\n{row(new)}"
        else:
            yield new.heading, f"missing: {new.name}\n{row(new)}"
    for old in surplus:
        yield old.heading, f"{'listed twice' if old in code else 'not in the header'}: `{old.signature}`"
    for listed in reference:
        if not listed.description:
            yield listed.heading, f"no description: {listed.name}"


def main() -> int:
    code = declared()
    found = sorted(faults(code, list(documented())), key=lambda fault: fault[0])
    for heading, group in itertools.groupby(found, key=lambda fault: fault[0]):
        print(f"In docs/{page_for(heading)}, under\n## {heading}", *(text for _, text in group), "", sep="\n")
    print(f"faults in the reference: {len(found)}" if found else f"the reference has all {len(code)} declarations")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
