"""What every estimator that reads a raw table shares."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from otree._fitting.signing.scores import count_scores
from otree._fitting.signing.tally import OverRows
from otree._input.encoding import encode
from otree._io.layout import SCORE_CELLS
from otree._io.state import get_state, set_state
from otree._loss.losses import find_loss
from otree._model.fitted import FittedModel
from otree._model.offset import Offset
from otree._model.schema import Encoded, Schema
from otree._model.score_bands import ScoreCells
from otree._typing import Mask


class TableEstimator:
    """A mixin that keeps the schema. Set it last in `fit`, so that a failure changes nothing."""

    _schema: Schema
    _member_types: tuple[type, ...] = ()  # of those `estimators_` that are stored as plain data

    def _set_schema(self, schema: Schema) -> None:
        self._schema = schema
        self.n_features_in_ = schema.n_columns
        if schema.is_named:
            self.feature_names_in_ = np.array(schema.labels, object)
        else:
            vars(self).pop("feature_names_in_", None)

    def _check_fitted(self) -> None:
        if "_schema" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _encode(self, X: Any) -> Encoded:
        self._check_fitted()
        return encode(self._schema, X, type(self).__name__, self._used_columns)

    def _used_columns(self) -> Mask:
        """Which columns the results depend on. An encoder has no such knowledge, and names none."""
        used = np.zeros(self._schema.n_columns, bool)
        for member in vars(self).get("estimators_", ()):
            used |= member._used_columns() if isinstance(member, TableEstimator) else False
        return used

    def __getstate__(self) -> dict[str, Any]:
        return get_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        set_state(self, state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class Predictor(TableEstimator):
    """A mixin for a tree, a forest or a booster."""

    def _fitted_model(self) -> FittedModel:
        """Without its offset and its training scores."""
        raise NotImplementedError

    def _used_columns(self) -> Mask:
        used = np.zeros(self._schema.n_columns, bool)
        for tree in self._fitted_model().trees:
            used[self._schema.column_of[tree.features_read]] = True
        return used

    def _as_model(self) -> FittedModel:
        fitted, cells = self._fitted_model(), vars(self).get(SCORE_CELLS)
        offset = self._offset(fitted.loss_settings)
        return replace(fitted, offset=offset, score_cells=cells and ScoreCells(**cells))

    def _keep_scores(self, over_rows: OverRows, n_rows: int, n_jobs: int | None = 1) -> None:
        with np.errstate(under="ignore"):
            cells = count_scores(replace(self._as_model(), n_jobs=n_jobs), over_rows, n_rows)
        if cells is not None:
            vars(self)[SCORE_CELLS] = cells._asdict()

    def _offset(self, loss_settings: Mapping[str, Any]) -> Offset | None:
        if (feature := self._schema.offset) is None:
            return None
        return Offset(feature, find_loss(loss_settings, has_classes=False).link)
