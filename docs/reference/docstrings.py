"""Docstrings as Markdown. The usual parser guesses types and defaults, and gets ours wrong."""

import re
import textwrap
from typing import Any

import griffe

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.M)
_ENTRY = re.compile(r"^(\S.*)\n?((?: .*\n?|\n)*)", re.M)


def _entry(match: re.Match[str]) -> str:
    names, _, kind = match[1].partition(" : ")
    head = f"- **`{names}`**" + (f" *({kind})*" if kind else "")
    return f"{head}<br>\n{match[2].rstrip()}\n\n" if match[2].strip() else f"{head}\n\n"


def _section(title: str, body: str) -> str:
    if title == "Examples":
        body = f"```pycon\n{textwrap.dedent(body).strip()}\n```"
    elif title != "Notes":
        body = _ENTRY.sub(_entry, body)
    return f"**{title}**\n\n{body}\n\n"


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is not None:
            summary, *parts = _HEADING.split(obj.docstring.value)
            obj.docstring.value = summary + "".join(map(_section, parts[::2], parts[1::2]))
