"""The wrappers behave as scikit-learn estimators."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from otree.multilabel import (
    BinaryRelevance,
    LabelPowerset,
    OutputCodes,
    PairwiseRanking,
    RandomLabelsets,
)


@parametrize_with_checks(
    [BinaryRelevance(), LabelPowerset(), RandomLabelsets(), OutputCodes(), PairwiseRanking()]
)
def test_estimator_checks(estimator, check):
    check(estimator)
