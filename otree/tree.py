"""The two tree estimators: parameters and glue."""

from typing import Any, Self

from otree._estimators.lazy import lazy_on_dask
from otree._estimators.targets import Classifier, Regressor, as_probabilities, most_probable
from otree._estimators.tree import BaseTree
from otree._typing import Array, Floats
from otree.encoder import SymbolicEncoder


class _EncodingTree(BaseTree):
    @property
    def encoder_(self) -> SymbolicEncoder:
        """The fitted encoder whose features the splits weigh."""
        self._check_fitted()
        encoder = SymbolicEncoder(categorical_features=self._fitted_with["categorical_features"])
        encoder._set_schema(self._schema)
        return encoder


class ObliqueTreeClassifier(Classifier, _EncodingTree):
    """A decision tree whose splits test weighted sums of features.

    It takes a raw table: numbers, text, categories, dates and missing values, dense, sparse or in
    Dask. The target may have several columns, such as the indicators of labels. One tree serves
    them all.

    Parameters
    ----------
    criterion : {"entropy", "gini", "log_loss"}, default="entropy"
        The impurity that splits reduce. "log_loss" is another name for "entropy".
    splitter : str, default="lda"
        How a split's weights are found: "lda", "logistic", "gradient", "cart-lc", "oc1", "hhcart"
        or "random-projection". "axis" makes univariate splits only. scikit-learn's "best" means
        "lda", and its "random" means "random-projection".
    splitter_params : dict or None, default=None
        Settings of the splitter, such as ``{"f_to_enter": 8}`` or ``{"restarts": 5}``.
    feature_selection : {"forward", "backward", None}, default="forward"
        Which features enter a split. None keeps them all.
    max_terms : "auto", int or None, default="auto"
        "auto" keeps a split short: at most ten weights, each of which matters, and levels with
        like weights share one. With ``feature_selection=None`` it sets no limit. A number is the
        most input columns in one split, where a categorical column counts once.
    weight_digits : int or None, default=2
        Significant digits of a split's weights, which are rounded before the threshold is chosen.
        Thresholds are then as short as the training rows allow. None rounds neither.
    leaf_model : {"constant", "linear", "additive"}, default="constant"
        "linear" and "additive" make the tree a scorecard: a sparse logistic or softmax model, to
        which each child adds a few terms. An "additive" effect may bend at round knots, and a line
        may have a condition on another column.
    max_effects : "auto", int or None, default="auto"
        The most lines in a scorecard's tables, over all nodes. A split counts as one. "auto" keeps
        an additive tree to 80, or more for many classes, and drops lines that add next to nothing.
    special_values : "auto", None, list or dict, default="auto"
        Codes such as -9999 that are no amounts. In a scorecard each has its own effect, outside
        any order. A list is for all columns of numbers, and a dict gives a list or "auto" by
        column. "auto" finds those that stand apart from an unconstrained column's range or trend.
    bins : "auto", dict or None, default=None
        Steps in place of a scorecard's curves. A dict gives rising edges or "auto" by column, and
        "auto" finds round edges. An edge belongs to the step below it.
    overrides : dict or None, default=None
        ``{column: {cell: amount}}``: amounts of a scorecard to hold, while the others make up for
        them. A cell is a level, a number, or None for a missing value. Amounts are on the printed
        scale of the score, and count from the line's zero. Such a column interacts with no other.
    prune : {"auto", "pessimistic", "cv", "reduced_error", None}, default="auto"
        How the grown tree is cut back. "auto" keeps what improves the probabilities or the labels,
        and shrinks each node towards its parent. None leaves every leaf pure or with identical
        rows.
    prune_confidence : float in (0, 0.5], default=0.05
        For "auto" and "pessimistic". A smaller value prunes more.
    prune_metric : {"auto", "error", "log_loss"}, default="auto"
        What "cv" and "reduced_error" judge the held-out rows by. "auto" means "log_loss", which
        also shrinks the leaves. "error" counts wrong labels, and so overlooks a rare class.
    ccp_alpha : float, default=0.0
        Minimal cost-complexity pruning of the tree that `prune` and `refine` leave.
    refine : int, default=0
        Passes of tree alternating optimisation after pruning.
    max_depth : int or None, default=None
        With linear or additive leaves it may be 0, which allows no split and no condition.
    max_leaf_nodes : int or None, default=None
        Grow at most this many leaves, best split first.
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. In both limits, counts stand for rows, and copies for one row.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity for a split, times the node's share of the weight.
    max_features : int, float, {"sqrt", "2sqrt", "log2"} or None, default=None
        How many input columns are drawn at random for each node.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        Factors on the weights of classes. They never count as more evidence. Those of several
        outputs are multiplied.
    monotonic_cst : sequence, dict or None, default=None
        1 where the probability of the second of two classes must never fall as a column rises,
        -1 where it must never rise, and 0 elsewhere: by input column, or in a dict by name.
    interaction_cst : {"no_interactions", "pairwise"}, list of sets or None, default=None
        The columns of a scorecard that may act together, through a condition or a split. Those
        that no set names form one more set.
    weight_type : {"auto", "frequency", "relative"}, default="auto"
        "frequency" takes every row as independent, and its weight as a count of such rows.
        "relative" lets no weight or copy of a row add evidence. "auto" is like "relative", unless
        the table shows that the weights are counts.
    categorical_features : "from_dtype", list or None, default="from_dtype"
        See `SymbolicEncoder`.
    n_jobs : int or None, default=None
        Threads for fitting and prediction; -1 uses all cores. The tree does not depend on it.
    random_state : int, random generator or None, default=None
        Fixes `max_features`, the random splitters, the folds of pruning and the samples of a large
        Dask table. Otherwise the default settings use no chance.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each output
        The sorted labels of the rows that have a positive sample weight.
    n_classes_ : int, or an ndarray with one for each output
    n_outputs_ : int
    output_names_ : ndarray of str
        Present if y was a frame of several named columns.
    max_features_ : int
    feature_importances_ : ndarray
        By input column.
    encoder_ : SymbolicEncoder
    tree_ : object
        The flat arrays of the tree. `get_splits` gives them in a readable form.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Notes
    -----
    Each splitter works on a node's standardised shortlist of features, and competes with single
    columns. These are the methods, with the keys and defaults of `splitter_params`. All but "axis"
    also take `f_to_enter` (4), the partial F statistic that a term must reach.

    - "lda": Fisher's discriminant between two groups of classes. It is the fastest.
    - "axis": an exact search for the best single column.
    - "logistic": a ridge logistic regression, started from the discriminant. `regularization` (1),
      `max_iter` (20).
    - "gradient": L-BFGS on a smoothed impurity, for large sets of many classes. `regularization`
      (1), `max_iter` (50), and `groupings` (4) of the classes to start from.
    - "cart-lc": Breiman's search, one coefficient at a time. Unlike CART it scales by standard
      deviations. `max_iter` (10).
    - "oc1": the perturbation of Murthy, Kasif and Salzberg. `restarts` (1), `jumps` (5). It leaves
      nodes of under two rows for each feature to single columns.
    - "hhcart": the reflections of Wickramarachchi and others, on the leading `eigenvectors` (4) of
      each class, where the paper takes one or all. Like "logistic", it needs one output.
    - "random-projection": `projections` (50) sums of weights 1 and -1, with `density` (3) terms on
      average.

    The last four are thinned afterwards by stepwise regression, unless `feature_selection` is None,
    and can miss the difference of two close columns.

    "pessimistic" pruning keeps the subtree with the lowest upper bound on its errors, as in C4.5.
    It cannot see a split that takes a risk from 2% to 20%, and leaves too large a tree on noisy
    labels. "cv" chooses `ccp_alpha` on five folds, and "reduced_error" prunes on a held-out third.
    Where leaves are not shrunk, each trades up to one row with the others, so that no class is
    impossible.

    With a `leaf_model`, a number for `max_terms` also limits the columns of a node's terms, a leaf
    has at least 20 rows, and ``prune=None`` keeps every split that saves anything. No split reads a
    column that has codes, edges or overrides of yours.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from otree import ObliqueTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = ObliqueTreeClassifier().fit(X, y)
    >>> tree.get_n_leaves() < 6 and tree.score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        *,
        criterion: str = "entropy",
        splitter: str = "lda",
        splitter_params: dict[str, Any] | None = None,
        feature_selection: str | None = "forward",
        max_terms: int | str | None = "auto",
        weight_digits: int | None = 2,
        leaf_model: str = "constant",
        max_effects: int | str | None = "auto",
        special_values: Any = "auto",
        bins: Any = None,
        overrides: Any = None,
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
        max_features: float | str | None = None,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        weight_type: str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.splitter_params = splitter_params
        self.feature_selection = feature_selection
        self.max_terms = max_terms
        self.weight_digits = weight_digits
        self.leaf_model = leaf_model
        self.max_effects = max_effects
        self.special_values = special_values
        self.bins = bins
        self.overrides = overrides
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
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree on a table X and its class labels y. Rows of zero weight are dropped."""
        return self._fit(X, y, sample_weight)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row, in a column for each of several outputs."""
        if self.n_outputs_ > 1:
            return most_probable(self.predict_proba(X), self.classes_)
        table = self._encode(X)
        labels: Array = self.classes_[self._ensemble.predict_classes(table, self.n_jobs)]
        return labels

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """Return the smoothed class shares of each row's leaf, or its scorecard's probabilities.

        The most probable class is always the one that `predict` gives. Several outputs give a list
        with an array for each.
        """
        table = self._encode(X)
        return as_probabilities(self._ensemble.predict(table, self.n_jobs), self.classes_)


class ObliqueTreeRegressor(Regressor, _EncodingTree):
    """A regression tree whose splits test weighted sums of features.

    It takes the same input as `ObliqueTreeClassifier`, and the parameters not listed here have
    the meaning that they have there.

    Parameters
    ----------
    criterion : str, default="squared_error"
        "absolute_error" predicts medians, and "quantile" any quantile. "poisson" is for counts and
        rates, "gamma" for positive amounts, and "tweedie" for amounts that are often zero. These
        three always predict above zero. "friedman_mse" is another name for "squared_error".
    power : float in [1, 2], default=1.5
        For "tweedie": the variance follows the mean to this power.
    quantile : float in (0, 1), default=0.5
        For "quantile": the share of the targets that should lie below the prediction.
    offset : str, int or None, default=None
        A column of X that is added to the score as it is, and is no feature. Under "poisson",
        "gamma" and "tweedie" the score is a logarithm, so give that of an exposure or a tariff.
    splitter : str, default="lda"
        "lda" is the least-squares direction here. "axis", "gradient", "cart-lc", "oc1" and
        "random-projection" are offered too; "logistic" and "hhcart" need classes.
    leaf_model : {"constant", "linear", "additive"}, default="constant"
        Each node adds a few terms to its parent's model. "linear" effects are straight, and
        "additive" ones may bend. Neither runs away beyond the training data.
    monotonic_cst : sequence, dict or None, default=None
        1 where the prediction must never fall as a column rises, and -1 where it must never rise.
    prune : {"auto", "pessimistic", "cv", "reduced_error", None}, default="auto"
        "auto" and "pessimistic" keep a subtree only if it saves more squared error than chance
        would. "auto" also gives each leaf three rows or more, and shrinks an uncertain mean
        towards its parent's.

    Attributes
    ----------
    n_outputs_, output_names_, max_features_
        As in the classifier.
    feature_importances_ : ndarray
        By input column.
    encoder_ : SymbolicEncoder
    tree_ : object
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from otree import ObliqueTreeRegressor
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> tree = ObliqueTreeRegressor(leaf_model="linear").fit(X[:1000], y[:1000])
    >>> tree.score(X[1000:], y[1000:]) > 0.8
    True
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        power: float = 1.5,
        quantile: float = 0.5,
        offset: str | int | None = None,
        splitter: str = "lda",
        splitter_params: dict[str, Any] | None = None,
        feature_selection: str | None = "forward",
        max_terms: int | str | None = "auto",
        weight_digits: int | None = 2,
        leaf_model: str = "constant",
        max_effects: int | str | None = "auto",
        special_values: Any = "auto",
        bins: Any = None,
        overrides: Any = None,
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
        max_features: float | str | None = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        weight_type: str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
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
        self.bins = bins
        self.overrides = overrides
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
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.weight_type = weight_type
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree on a table X and its numeric target y. Rows of zero weight are dropped."""
        return self._fit(X, y, sample_weight)

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Return the value of each row's leaf, or that of its model."""
        table = self._encode(X)
        values = self._ensemble.predict(table, self.n_jobs)
        if (offset := self._offset(self._fitted_with)) is not None:
            values = offset.added(values, table)
        return values if values.shape[1] > 1 else values[:, 0]
