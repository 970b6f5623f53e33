"""The two forests: parameters and glue."""

from collections.abc import Callable
from typing import Any, Self

from otree._estimators.forest import BaseForest
from otree._estimators.lazy import lazy_on_dask
from otree._estimators.targets import Classifier, Regressor, as_probabilities, most_probable
from otree._typing import Array, Floats
from otree.tree import ObliqueTreeClassifier, ObliqueTreeRegressor


class ObliqueForestClassifier(Classifier, BaseForest):
    """A random forest of oblique trees.

    It takes the same input as `ObliqueTreeClassifier`. The parameters not listed here are passed
    to each tree.

    Parameters
    ----------
    n_estimators : int, default=100
    splitter_params : dict or None, default=None
        As for a tree, but "f_to_enter" is 2 unless it is given, or 0.5 with several outputs.
    max_terms, weight_digits : default=None
        Nobody reads a hundred trees, so their splits are neither short nor round.
    prune : {"auto", "pessimistic", "cv", "reduced_error", None}, default="auto"
        In a forest "auto" removes no split. It shrinks each node towards its parent, and ends a
        branch whose splits gain far less than chance. That gives far better probabilities on noisy
        data than None, which grows whole trees.
    max_features : int, float, {"sqrt", "2sqrt", "log2"} or None, default="2sqrt"
        How many input columns are drawn for each node. "2sqrt" is twice the root of their number.
    bootstrap : bool, default=True
        Grow each tree on rows drawn with replacement. Sample weights multiply the draws.
    max_samples : int, float or None, default=None
        How many rows are drawn, or what share of them. It may be more than there are.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by
        ``oob_score(y_true, y_pred)``.
    warm_start : bool, default=False
        Keep the trees of the last fit and add to them. The features stay those of the first fit.
    class_weight : dict, list of dicts, {"balanced", "balanced_subsample"} or None, default=None
        A row's chance of being drawn follows its class's weight. "balanced_subsample", or any
        value without `bootstrap`, weighs the rows instead.
    n_jobs : int or None, default=None
        Threads for fitting and prediction; -1 uses all cores. With joblib's Dask backend, any
        value but 1 fits on the whole cluster. The forest does not depend on it.
    random_state : int, random generator or None, default=None
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of ObliqueTreeClassifier
        Each takes the raw table and predicts the original labels.
    estimators_samples_ : list of ndarray
        The rows that each tree drew. The forest is also a sequence of its trees.
    classes_, n_classes_, n_outputs_, output_names_
        As in a tree.
    feature_importances_ : ndarray
        By input column.
    oob_score_ : float
    oob_decision_function_ : ndarray
        NaN for a row that has zero weight or that every tree drew. With several outputs it is
        rows by classes by outputs.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Notes
    -----
    Copies of a row are drawn together, so none is out of bag while another is in. Where weights are
    counts, the draws are among the rows that they count.

    With the same data and an integer `random_state`, a warm start gives the forest of a single fit.
    It needs the same columns, classes and levels, and with `oob_score` the same rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from otree import ObliqueForestClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> ObliqueForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.95
    True
    """

    _tree_type = ObliqueTreeClassifier
    _member_types = (_tree_type,)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "entropy",
        splitter: str = "lda",
        splitter_params: dict[str, Any] | None = None,
        feature_selection: str | None = "forward",
        max_terms: int | str | None = None,
        weight_digits: int | None = None,
        leaf_model: str = "constant",
        max_effects: int | str | None = "auto",
        special_values: Any = "auto",
        prune: str | None = "auto",
        prune_confidence: float = 0.05,
        prune_metric: str = "auto",
        ccp_alpha: float = 0.0,
        refine: int = 0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "2sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        weight_type: str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.splitter = splitter
        self.splitter_params = splitter_params
        self.feature_selection = feature_selection
        self.max_terms = max_terms
        self.weight_digits = weight_digits
        self.leaf_model = leaf_model
        self.max_effects = max_effects
        self.special_values = special_values
        self.prune = prune
        self.prune_confidence = prune_confidence
        self.prune_metric = prune_metric
        self.ccp_alpha = ccp_alpha
        self.refine = refine
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on a table X and its class labels y."""
        self._fit(X, y, sample_weight)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        return most_probable(self.predict_proba(X), self.classes_)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """Return the mean of the trees' probabilities. Several outputs give a list of arrays."""
        return as_probabilities(self._as_model().predict(self._encode(X)), self.classes_)


class ObliqueForestRegressor(Regressor, BaseForest):
    """A random forest of oblique regression trees.

    The parameters have the meaning that they have in `ObliqueForestClassifier` and
    `ObliqueTreeRegressor`. The out-of-bag score is R².

    Attributes
    ----------
    estimators_ : list of ObliqueTreeRegressor
    estimators_samples_ : list of ndarray
    n_outputs_ : int
    feature_importances_ : ndarray
        By input column.
    oob_score_ : float
    oob_prediction_ : ndarray
        NaN for a row that has zero weight or that every tree drew.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from otree import ObliqueForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ObliqueForestRegressor(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.4
    True
    """

    _tree_type = ObliqueTreeRegressor
    _member_types = (_tree_type,)

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        offset: str | int | None = None,
        splitter: str = "lda",
        splitter_params: dict[str, Any] | None = None,
        feature_selection: str | None = "forward",
        max_terms: int | str | None = None,
        weight_digits: int | None = None,
        leaf_model: str = "constant",
        max_effects: int | str | None = "auto",
        special_values: Any = "auto",
        prune: str | None = "auto",
        prune_confidence: float = 0.05,
        ccp_alpha: float = 0.0,
        refine: int = 0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "2sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        weight_type: str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.power = power
        self.quantile = quantile
        self.offset = offset
        self.splitter = splitter
        self.splitter_params = splitter_params
        self.feature_selection = feature_selection
        self.max_terms = max_terms
        self.weight_digits = weight_digits
        self.leaf_model = leaf_model
        self.max_effects = max_effects
        self.special_values = special_values
        self.prune = prune
        self.prune_confidence = prune_confidence
        self.ccp_alpha = ccp_alpha
        self.refine = refine
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on a table X and its numeric target y."""
        self._fit(X, y, sample_weight)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Return the mean of the trees' predictions."""
        values = self._as_model().predict(self._encode(X))
        return values if self.n_outputs_ > 1 else values[:, 0]
