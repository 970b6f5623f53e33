"""A fitted tree as HTML whose branches fold, for notebooks. It needs no script."""

from html import escape
from typing import Any

from otree._describe.models import one_tree
from otree._describe.outline import by_importance, outline
from otree._describe.output_rules import rule_writer
from otree._describe.rules import Rule
from otree._describe.scales import ScoreScale
from otree._describe.tables import TableWriter
from otree._describe.words import group_terms
from otree._plot.colours import legend, node_colour

_OPEN_SPLITS = 15
_MOST_SPLITS = 500  # keeps a saved notebook small
_DEEPEST = 100  # browsers flatten elements that are nested much deeper
# MathJax leaves the text of <pre> and <code> alone, so a "$" stays as it is.
_PLAIN = "margin:0;padding:0;background:none;color:inherit;font:inherit;white-space:pre-wrap"
_BRANCH = "margin-left:0.5ch;padding-left:2.5ch;border-left:1px solid #8884"
_TERM = "display:inline-block;text-indent:0"
_SUMMARY = "display:list-item;cursor:pointer;padding-left:6ch;text-indent:-6ch"


def _text(text: str, more: str = "") -> str:
    return f'<code style="{_PLAIN};{more}">{escape(text)}</code>'


def _question(rule: Rule) -> str:
    """A line breaks between the terms of a sum, so that a sign stays with its number."""
    if rule.printed_sum is None:
        return _text(f"if {' '.join(rule.test)}:")
    terms = [" ".join(term) for term in group_terms([*rule.test[:-1], f"{rule.test[-1]}:"])]
    spans = (f'<span style="{_TERM}">{escape(term)}</span>' for term in terms)
    return f'<code style="{_PLAIN}">if {" ".join(spans)}</code>'


def _block(lines: list[str], more: str = "") -> str:
    text = escape("\n".join(lines))
    return f'<pre style="{_PLAIN};{more}">{text}</pre>' if lines else ""


def _swatch(colour: str) -> str:
    style = "display:inline-block;width:2.5ch;height:0.8em;margin-right:1ch;border:1px solid #888"
    return f'<span style="{style};background:{colour}"></span>'


def tree_as_html(model: Any) -> str:
    """The estimator and its rules, of which only the most important are unfolded."""
    rules = rule_writer(one_tree(model, "A notebook"))
    tree, ranked = rules.tree, by_importance(rules.tree, _MOST_SPLITS)
    unfolded = set(ranked[:_OPEN_SPLITS])
    tables = TableWriter(rules, ScoreScale(rules)) if tree.is_scorecard else None
    entries, body, n_open = outline(rules, _DEEPEST, set(ranked)), [], 0
    for entry in entries:
        node, seen = entry.node, " ".join(rules.summary(entry.node))
        if node:
            body.append("</div></details>" * (n_open - entry.depth + 1))
            rule = rules.split(int(tree.parent[node]))
            summary = _question(rule) if entry.is_yes else _text("else:")
            if entry.role == "split":
                summary += _text(f"  ({entry.n_leaves} leaves: {seen})", f"{_TERM};opacity:0.65")
            state = ' open=""' if entry.role != "split" or node in unfolded else ""
            body.append(f'<details{state}><summary style="{_SUMMARY}">{summary}</summary>')
            body.append(f'<div style="{_BRANCH}">')
            n_open = entry.depth
        if entry.role != "split":
            said = " ".join(entry.statement(rules))
            body.append(f"<div>{_swatch(node_colour(rules, node))}{_text(said)}</div>")
        if tables is not None:
            body.append(_block(tables.table(node, "")))
    body.append("</div></details>" * n_open)

    shown = [entry.node for entry in entries if entry.role != "cut"]
    notes = tables.notes() if tables else [" ".join(note) for note in rules.notes(shown)]
    title, keys = legend(rules)
    key = "".join(_swatch(colour) + _text(f"{words}  ") for words, colour in keys)
    parts = [
        _block([repr(model)], "font-weight:bold"),
        _block(tables.instructions() if tables else []),
        "".join(body),
        _text(f"{title}  ") + key if keys else "",
        _block(notes),
    ]
    page = "".join(f'<div style="margin-bottom:0.7em">{part}</div>' for part in parts if part)
    return f'<div style="font-family:monospace;line-height:1.45">{page}</div>'
