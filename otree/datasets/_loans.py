"""A generated table of the kind that analysts have."""

from typing import Any

import numpy as np

from otree._extras import require
from otree._parameters import check_whole, draw_seed

_PURPOSES = {"car": -0.4, "home": -0.6, "education": 0.0, "debts": 0.5, "business": 0.8}


def make_loans(n_samples: int = 6000, *, random_state: Any = 0) -> tuple[Any, Any]:
    """Generate loans with categories, missing values, two useless columns and a rare outcome.

    The risk rises with the amount over the income and with late payments. It is higher under the
    age of 26 and where no income is given, and it differs by purpose. This needs pandas.

    Parameters
    ----------
    n_samples : int, default=6000
    random_state : int, random generator or None, default=0

    Returns
    -------
    X : pandas.DataFrame
    y : pandas.Series
        "default" for about 7% of the loans, and "clear" for the others.

    Examples
    --------
    >>> from otree.datasets import make_loans
    >>> X, y = make_loans(100)
    >>> list(X)
    ['income', 'amount', 'age', 'late payments', 'purpose', 'region', 'day of month']
    """
    pd = require("pandas", "bench")
    n = check_whole("n_samples", n_samples, 1)
    random = np.random.default_rng(draw_seed(random_state))
    loans = pd.DataFrame(
        {
            "income": random.lognormal(10.5, 0.5, n).round(-2),
            "amount": random.lognormal(9.2, 0.6, n).round(-2),
            "age": random.integers(18, 75, n),
            "late payments": random.poisson(0.4, n),
            "purpose": random.choice(list(_PURPOSES), n),
            "region": random.choice(list("ABCDEFGH"), n),
            "day of month": random.integers(1, 29, n),
        }
    )
    hides_income = random.random(n) < 0.1
    log_odds = (
        -2.3
        + 0.9 * np.log(loans["amount"] / loans["income"])
        + 0.7 * loans["late payments"]
        + 0.8 * (loans["age"] < 26)
        + 0.6 * hides_income
        + loans["purpose"].map(_PURPOSES)
    )
    loans["income"] = loans["income"].mask(hides_income)
    outcome = np.where(random.logistic(size=n) < log_odds, "default", "clear")
    categories = {"purpose": "category", "region": "category"}
    return loans.astype(categories), pd.Series(outcome, name="outcome")
