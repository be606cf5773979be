"""Checks that a header which constructs one of our types includes its definition, directly or not.

The tests are joined into a few units, which hides a missing include. `./dev headers` finds more but is slow for CI.
It also checks that no type in `graft::detail` hides one in `graft`, which breaks programs that include both.
"""

import collections
import re
import sys

from headers import HEADERS, included_by

TEXT_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//.*')
DEFINITION = re.compile(r"\b(?:class|struct|using) (?:\[\[\w+\]\] )?([A-Z]\w+)\b(?!;)")
CONSTRUCTION = re.compile(r"(?<![\w:])(?:detail::)?([A-Z]\w+)[({]")


def hidden_types(code: dict[str, str]) -> set[str]:
    by_namespace = collections.defaultdict(set)
    for text in code.values():
        nesting: list[str] = []
        for line in text.splitlines():
            if opened := re.match(r"namespace ([\w:]+) \{", line):
                nesting.append(opened[1])
            elif line.rstrip() == "}" and line != "}":  # its comment has been cut off
                nesting = nesting[:-1]
            elif defined := DEFINITION.match(line):
                by_namespace["::".join(nesting)].add(defined[1])
    return by_namespace["graft"] & by_namespace["graft::detail"]


def main() -> int:
    code = {header: TEXT_OR_COMMENT.sub("", path.read_text()) for header, path in HEADERS.items()}
    homes = collections.defaultdict(set)
    for header, text in code.items():
        for name in DEFINITION.findall(text):
            homes[name].add(header)
    faults = [
        f"{header} constructs {name}, but does not include {' or '.join(sorted(homes[name]))}"
        for header, text in code.items()
        for name in sorted(set(CONSTRUCTION.findall(text)))
        if name in homes and homes[name].isdisjoint(included_by(header) | {header})
    ]
    faults += [f"graft::detail::{name} hides graft::{name}" for name in sorted(hidden_types(code))]
    print(*faults or [f"{len(code)} headers include what they construct"], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
