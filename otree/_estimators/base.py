"""What every estimator that reads a raw table shares."""

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from otree._input.encoding import encode
from otree._io.state import get_state, set_state
from otree._model.schema import Encoded, Schema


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
        return encode(self._schema, X, type(self).__name__)

    def __getstate__(self) -> dict[str, Any]:
        return get_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        set_state(self, state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
