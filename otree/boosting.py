"""The two boosters: parameters and glue."""

from collections.abc import Iterator
from typing import Any

from otree._estimators.boosting import BaseBooster
from otree._estimators.lazy import lazy_on_dask
from otree._estimators.targets import Classifier, Regressor, most_probable
from otree._typing import Array, Floats


class ObliqueBoostingClassifier(Classifier, BaseBooster):
    """Gradient boosting of oblique trees, which needs no tuning.

    It takes the same input as `ObliqueTreeClassifier`, with one target. `class_weight`,
    `monotonic_cst`, `interaction_cst`, `weight_type` and `categorical_features` mean what they
    mean there.

    Parameters
    ----------
    n_estimators : int, default=1000
        The most rounds. One tree serves all the classes.
    criterion : {"log_loss", "entropy"}, default="log_loss"
        Two names for the same loss.
    learning_rate : float in (0, 1], default=0.08
        The share of its Newton step that a tree takes.
    max_depth : int or None, default=8
    max_leaf_nodes : int or None, default=32
        A tree makes its best splits first.
    min_samples_leaf : int or float, default=5
        The fewest sampled rows in a leaf. A float is a share of all rows.
    max_terms : int or None, default=6
        The most input columns in one split, which never has more than 16. 1 gives univariate trees.
    subsample : float in (0, 1], default=0.8
        The share of the rows that choose a tree's splits. All the rows set its leaves.
    max_features : "auto", int, float, {"sqrt", "2sqrt", "log2"} or None, default="auto"
        How many input columns are drawn for each node. "auto" is half of them, and at least 8.
        With ``subsample=1.0`` and ``max_features=None``, the choice of splits uses no chance.
    l2_regularization : float, default=2.0
        Added to a leaf's sum of Hessians, which shrinks the values of small leaves.
    early_stopping : bool, default=True
        Let held-out rows choose the number of rounds. A second booster is then fitted on all the
        rows, and the model averages the two. With `X_val`, those rows choose, and one is enough.
    validation_fraction : float in (0, 1), default=1/6
        The share that is held out. In a small table, several such parts take turns.
    n_iter_no_change : int, default=20
        Stop after so many rounds that did not lower the validation loss.
    init : {"auto", "scorecard", "constant"}, default="auto"
        What the trees add to. "auto" is a scorecard for two classes, and otherwise a constant.
    n_jobs : int or None, default=None
        Threads for fitting and prediction; -1 uses all cores. The model does not depend on it.
    random_state : int, random generator or None, default=None
    verbose : int, default=0
        Show a progress bar with the validation loss.

    Attributes
    ----------
    classes_ : ndarray
    n_classes_ : int
    n_estimators_ : int
        The number of rounds in the model.
    validation_score_ : ndarray
        Minus the mean validation loss, at the start and after each round that was tried. It is
        empty if no rows were held out or given.
    feature_importances_ : ndarray
        By input column.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Notes
    -----
    With ``max_terms=1, subsample=1.0, max_features=None, init="constant", early_stopping=False``
    there is no noise, penalty or last shift. For two classes or squared error, that is the
    algorithm of scikit-learn's histogram booster. With over 15 classes, each tree chooses its
    splits for 15.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from otree import ObliqueBoostingClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> booster = ObliqueBoostingClassifier(random_state=0).fit(X[::2], y[::2])
    >>> booster.score(X[1::2], y[1::2]) > 0.92
    True
    """

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        criterion: str = "log_loss",
        learning_rate: float = 0.08,
        max_depth: int | None = 8,
        max_leaf_nodes: int | None = 32,
        min_samples_leaf: float = 5,
        max_terms: int | None = 6,
        subsample: float = 0.8,
        max_features: float | str | None = "auto",
        l2_regularization: float = 2.0,
        early_stopping: bool = True,
        validation_fraction: float = 1 / 6,
        n_iter_no_change: int = 20,
        init: str = "auto",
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
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_terms = max_terms
        self.subsample = subsample
        self.max_features = max_features
        self.l2_regularization = l2_regularization
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.init = init
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        return most_probable(self.predict_proba(X), self.classes_)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        return self._as_model().predict(self._encode(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield what `predict` would give after each round."""
        return (most_probable(each, self.classes_) for each in self._staged(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield what `predict_proba` would give after each round."""
        return self._staged(X)


class ObliqueBoostingRegressor(Regressor, BaseBooster):
    """Gradient boosting of oblique regression trees, which needs no tuning.

    The parameters and attributes not listed here are those of `ObliqueBoostingClassifier`.

    Parameters
    ----------
    criterion, power, quantile, offset
        As in `ObliqueTreeRegressor`.
    l2_regularization : float, default=2.0
        Under a log link it is multiplied by the dispersion, so that the unit of y does not matter.
    init : {"auto", "scorecard", "constant"}, default="auto"
        "auto" is a scorecard, but a constant for "absolute_error" and "quantile", which have none.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from otree import ObliqueBoostingRegressor
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> booster = ObliqueBoostingRegressor(random_state=0).fit(X[:1000], y[:1000])
    >>> booster.score(X[1000:], y[1000:]) > 0.95
    True
    """

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        criterion: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        offset: str | int | None = None,
        learning_rate: float = 0.08,
        max_depth: int | None = 8,
        max_leaf_nodes: int | None = 32,
        min_samples_leaf: float = 5,
        max_terms: int | None = 6,
        subsample: float = 0.8,
        max_features: float | str | None = "auto",
        l2_regularization: float = 2.0,
        early_stopping: bool = True,
        validation_fraction: float = 1 / 6,
        n_iter_no_change: int = 20,
        init: str = "auto",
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
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_terms = max_terms
        self.subsample = subsample
        self.max_features = max_features
        self.l2_regularization = l2_regularization
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.init = init
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Return the predicted mean of each row, or its median or quantile."""
        return self._as_model().predict(self._encode(X))[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield what `predict` would give after each round."""
        return (each[:, 0] for each in self._staged(X))
