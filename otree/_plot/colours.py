"""The colours of classes and rates."""

import colorsys

import numpy as np
from scipy.special import expit, logit

from otree._describe.output_rules import LabelsWriter
from otree._describe.rules import RuleWriter
from otree._describe.words import percent
from otree._typing import Floats

# The palette of Okabe and Ito, whose colours stay apart in colour blindness.
_PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
# From blue through grey to orange, which also stay apart. Black text is legible on all of it.
RATE_COLOURS = ("#4f9fd6", "#f2f2f2", "#ee8a3c")
RATE_REACH = 2.0  # the ends of that scale, in log odds from the base rate


def class_colour(index: int, strength: float = 1.0) -> str:
    """A class's colour, faded towards white as `strength` falls to 0."""
    if index < len(_PALETTE):
        full = np.array(list(bytes.fromhex(_PALETTE[index][1:]))) / 255
    else:  # steps of the golden ratio keep any number of hues spread out
        full = np.array(colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.7, 0.9 - 0.2 * (index % 3)))
    return "#" + bytes(round(255 * (1 - strength * (1 - part))) for part in full).hex()


def base_log_odds(rules: RuleWriter) -> float:
    """The log odds, over all training rows, of the class whose rate is shown."""
    weights = rules.tree.value[0]
    return float(logit(np.clip(weights[rules.focus] / weights.sum(), 1e-12, 1 - 1e-12)))


def rate_position(rules: RuleWriter, rates: Floats) -> Floats:
    """How far rates lie from the base rate, in log odds, within the colour scale."""
    position: Floats = (logit(rates) - base_log_odds(rules)).clip(-RATE_REACH, RATE_REACH)
    return position


def _colour_at(position: float) -> str:
    stops = np.transpose([list(bytes.fromhex(colour[1:])) for colour in RATE_COLOURS])
    mixed = (np.interp(position, [-RATE_REACH, 0, RATE_REACH], channel) for channel in stops)
    return "#" + bytes(map(round, mixed)).hex()


def node_colour(rules: RuleWriter, node: int) -> str:
    """A node's colour shows its rate against the base rate, its likeliest class, or its number.

    Several outputs other than 0/1 labels have no common scale, and are grey.
    """
    if isinstance(rules, LabelsWriter):
        return _likeliest_colour(rules.rates(node))
    if rules.tree.n_outputs > 1:
        return RATE_COLOURS[1]
    if not rules.classes:
        value = rules.tree.typical[:, 0]
        return class_colour(0, 0.08 + 0.45 * (value[node] - value.min()) / (np.ptp(value) or 1.0))
    rates = rules.rates(node)
    if len(rates) == 2:
        return _colour_at(rate_position(rules, rates)[rules.focus])
    return _likeliest_colour(rates)


def _likeliest_colour(rates: Floats) -> str:
    return class_colour(int(rates.argmax()), 0.5 * rates.max())


def legend(rules: RuleWriter) -> tuple[str, list[tuple[str, str]]]:
    """A title, and words and colours at even steps of the scale. Only two classes need these."""
    if len(rules.classes) != 2 or not rules.tree.is_split[0]:
        return "", []
    positions = np.linspace(-RATE_REACH, RATE_REACH, 5)
    rates = map(percent, expit(base_log_odds(rules) + positions))
    forms = "{} or less", "{}", "{} overall", "{}", "{} or more"
    words = [form.format(rate) for form, rate in zip(forms, rates, strict=True)]
    colours = map(_colour_at, positions)
    kind = "Weighted rate" if rules.weighting.is_weighted else "Rate"
    return f"{kind} of {rules.classes[rules.focus]}:", list(zip(words, colours, strict=True))
