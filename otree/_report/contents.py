"""What a report says, as text and as tables of named columns."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from otree._describe.constraints import word_constraints
from otree._describe.evidence import BandTable
from otree._describe.models import class_labels, loss_of
from otree._describe.rules import RuleWriter
from otree._describe.score_bands import ScoreBands
from otree._describe.segments import USUAL_BANDS, band_columns, leaf_columns
from otree._describe.text import export_text
from otree._describe.thresholds import unwrap
from otree._describe.words import MOST_LEVELS
from otree._input.partitions import Part
from otree._io.state import default_parameters
from otree._model.card_lines import BASE
from otree._model.fitted import FittedModel
from otree._report.performance import measure
from otree._typing import Ints
from otree._version import __version__

Columns: TypeAlias = dict[str, Any]


class Contents:
    """A part that does not apply to the model is empty."""

    def __init__(self, model: Any, fitted: FittedModel, given: Part | None, points: Any) -> None:
        self.fitted, self.given, self.points = fitted, given, points
        self._estimator, self.classes = unwrap(model)[0], class_labels(fitted)
        self.rules = RuleWriter(fitted) if fitted.is_single_tree else None
        if points is not None and self.rules is None:
            raise ValueError(f"points needs a scorecard of two classes, not {fitted.name}.")
        self.text = export_text(model, points=points, max_levels=None) if self.rules else ""
        self.band_table = None
        if self.rules is not None and self.rules.tree.is_scorecard:
            self.band_table = BandTable(self.rules)

    @property
    def facts(self) -> dict[str, str]:
        fitted, cells = self.fitted, self.fitted.score_cells
        facts = {"Model": fitted.name, "Loss": loss_of(fitted).name}
        if self.classes:
            facts |= {"Loss": "log loss", "Classes": ", ".join(self.classes)}
        if fitted.decision is not None:
            name, limit = self.classes[fitted.decision.positive], fitted.decision.threshold
            facts["Decision"] = f"{name} from a probability of {limit:g}"
        if (column := fitted.schema.offset_column) is not None:
            facts["Offset"] = f"{fitted.schema.column_name(column)}; tables of bands are net of it"
        if self.rules is None:
            facts["Trees"] = f"{sum(each.n_trees for each in fitted.ensembles):,}"
        else:
            facts["Leaves"] = f"{(self.rules.tree.node_count + 1) // 2:,}"
        if self.rules or cells:
            rows = cells.rows.sum() if cells else fitted.trees[0].n_node_samples[0]
            facts["Training rows"] = f"{rows:,.0f}"
        facts["Columns used"] = f"{len(self.importances['column'])} of {fitted.schema.n_columns}"
        return facts | {"Written by": f"otree-learn {__version__}"}

    @property
    def settings(self) -> dict[str, str]:
        """The parameters that differ from their defaults."""
        kind: type = type(self._estimator)
        usual, given = default_parameters(kind), self._estimator.get_params(False)
        with np.printoptions(legacy="1.25"):  # 0.5, not np.float64(0.5)
            return {name: repr(x) for name, x in given.items() if repr(x) != repr(usual.get(name))}

    @property
    def constraints(self) -> list[str]:
        """Only a scorecard keeps them. Those of other models are among the settings."""
        return [" ".join(each[1:]) for each in word_constraints(self.rules)] if self.rules else []

    @cached_property
    def importances(self) -> Columns:
        shares, names = self._estimator.feature_importances_, self.fitted.schema.column_names
        order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
        return {"column": [names[j] for j in order], "importance": shares[order]}

    @cached_property
    def effects(self) -> tuple[Columns, Ints]:
        """With the line of each row."""
        if self.band_table is None:
            return {}, np.empty(0, int)
        return self.band_table.columns(self.fitted, self.given, self.points)

    @cached_property
    def leaves(self) -> Columns:
        if self.rules is None or not self.rules.tree.is_split[0]:
            return {}
        return self._of_one_class(leaf_columns(self.fitted, self.given, MOST_LEVELS))

    @cached_property
    def score_bands(self) -> Columns:
        """With every class."""
        if self.fitted.score_cells is None and not self.fitted.ensembles[0].is_plain:
            return {}
        if self.fitted.score_cells is None and self.rules is None:
            return {}
        return band_columns(ScoreBands.of(self.fitted, USUAL_BANDS), self.given)

    @property
    def bands(self) -> Columns:
        return self._of_one_class(self.score_bands)

    def _of_one_class(self, columns: Columns) -> Columns:
        """Of two classes, the first says nothing more."""
        if len(self.classes) != 2:
            return columns
        names = "prediction", "rate", "weighted_rate", "low", "high", "lift", "expected", "observed"
        repeated = {f"{name}_{self.classes[0]}" for name in names}
        return {name: each for name, each in columns.items() if name not in repeated}

    @cached_property
    def performance(self) -> dict[str, float]:
        given = self.given
        return {} if given is None or given.y is None else measure(self.fitted, given)

    @cached_property
    def drift(self) -> Columns:
        """The population stability index of the score, of the leaves, and of each line."""
        found = {
            name: float(np.sum(table["psi"]))
            for name, table in (("(score)", self.bands), ("(leaves)", self.leaves))
            if "psi" in table
        }
        (columns, line), by_line = self.effects, dict[str, float]()
        for index in np.unique(line).tolist() if "psi" in columns else ():
            assert self.band_table is not None
            own, first = self.band_table.lines[index], int(line.searchsorted(index))
            if own.column != BASE:
                name = columns["column"][first] + f" in node {own.node}" * bool(own.node)
                name += f" where {columns['condition'][first]}" * (own.test is not None)
                by_line[name] = np.fmax(
                    columns["psi"][line == index].sum(), by_line.get(name, np.nan)
                )
        listed = [*found.items(), *sorted(by_line.items(), key=lambda x: -np.nan_to_num(x[1]))]
        return {"of": [x for x, _ in listed], "psi": [x for _, x in listed]} if listed else {}
