"""One object for each loss. Splits, leaf models and held-out scoring all go through it."""
