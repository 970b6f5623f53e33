"""Sizes that are refused before they can exhaust memory or overflow an index."""

MAX_ROWS = 2**31 - 2
MAX_FEATURES = 2**24
MAX_DENSE_CELLS = 2**36  # rows times columns of an array: 512 GiB as float64
MAX_CLASSES = 2**15
MAX_OUTPUT_COLUMNS = 2**20  # labels, or classes of several outputs
MAX_SCORED_CLASSES = 2**9  # with a leaf model, whose fit takes time by their square
MAX_NODE_VALUES = 2**29  # class counts or scores in one tree: 4 GiB
MAX_MEMBERS = 2**22  # of a multilabel method; each takes a few kilobytes
MAX_DENSE_LEVEL_CELLS = 2**28  # rows times level features in the encoder's dense output: 2 GiB
MAX_MAGNITUDE = 1e100  # of a numeric target or a weight, whose squares must not overflow


def check_size(what: str, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise ValueError(f"There are {size:,} {what}, and the limit is {limit:,}. {advice}")


def check_shape(n_rows: int, n_features: int) -> None:
    check_size("rows", n_rows, MAX_ROWS, "Fit on a sample of them.")
    check_size("features", n_features, MAX_FEATURES, "Select or hash them into fewer columns.")
