"""Reads what a Tile file expects of the compiler, and what the compiler said.

Comment lines under a line of source give the messages for it, in order:

    let y = x + z;
    //          ^ error: unknown name `z`
    //          help: did you mean `x`?

The caret is under the message's column; `<` stands for one that is too far left for a caret. A
`help` or `note` belongs to the message above it. A comment `// prints: text` is a line of output.
"""

import re

EXPECTED = re.compile(r"\s*//\s*([\^<] )?(error|warning|help|note): (.*)")
REPORTED = re.compile(r"(?:.*?:(\d+):(\d+): |\s+= )?(error|warning|help|note): (.*)")
LEFTMOST_CARET = 3


def expected_messages(source):
    messages, line = [], 0
    for number, text in enumerate(source.splitlines(), 1):
        if not (found := EXPECTED.fullmatch(text)):
            line = number
        elif found[1]:
            column = found.start(1) + 1 if found[1] == "^ " else 0
            messages.append([(line, column), f"{found[2]}: {found[3]}"])
        else:
            messages[-1].append(f"{found[2]}: {found[3]}")
    return messages


def reported_messages(stderr):
    """In the order of the source."""
    messages = []
    for text in stderr.splitlines():
        if re.match(r"\s*\d* \| ", text) or not (found := REPORTED.fullmatch(text)):
            continue
        if found[3] in ("error", "warning"):
            line, column = int(found[1] or 0), int(found[2] or 0)
            messages.append([(line, column if column >= LEFTMOST_CARET else 0)])
        messages[-1].append(f"{found[3]}: {found[4]}")
    return sorted(messages, key=lambda message: message[0][0])


def expected_output(source):
    return re.findall(r"// prints: (.*)", source)
