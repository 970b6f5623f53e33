"""`load_arff`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from otree._extras import require
from otree._parameters import check_choice
from otree.datasets._columns import ColumnConverter
from otree.datasets._header import read_header
from otree.datasets._labels import LabelSpec, find_targets
from otree.datasets._rows import read_rows
from otree.datasets._text import error_at, read_text


def load_arff(
    path: str | os.PathLike[str],
    *,
    labels: LabelSpec = None,
    encoding: str | None = None,
    return_weights: bool = False,
) -> tuple[Any, ...]:
    """Read a Weka, KEEL, MEKA or Mulan data set. Needs the `arff` extra.

    Parameters
    ----------
    path : str or path
        An ARFF file, plain or compressed with gzip, bzip2, xz, Zstandard or zip.
    labels : path, int, str or list of str, default=None
        Which attributes are the targets:

        - the path of a Mulan XML file;
        - a count, signed as in MEKA: 6 means the first six attributes, and -6 the last six;
        - a list of names, or one name for a single target.

        None takes the first that exists of: a Mulan XML file whose stem begins the file's name,
        KEEL's ``@outputs``, MEKA's ``-C`` in the relation's name, and the last attribute.
    encoding : str or None, default=None
        None tells UTF-8, UTF-16 and Windows-1252 apart. Name any other, such as "cp1250".
    return_weights : bool, default=False
        Also return the weights of the rows. Without it, a file that has weights is refused.

    Returns
    -------
    X : pandas.DataFrame or scipy.sparse.csr_matrix
        A frame with float, categorical, string and datetime columns, or a matrix if the file has
        sparse rows. In a matrix, a nominal attribute whose values are numbers (or no and yes,
        or false and true) is one column, and any other has a 0/1 column for each value after
        its first. Missing values are NaN.
    y : pandas.Series or pandas.DataFrame
        The named target, or a frame with a column of 0 and 1 for each label. Targets that are
        not binary keep their type.
    weights : ndarray
        Only with `return_weights`. A row without a weight in braces has 1.

    Raises
    ------
    ValueError
        If the file is malformed. The message gives the file and the line.

    Notes
    -----
    ``?``, an empty field and KEEL's ``<null>`` are missing. What a sparse row leaves out is 0, or a
    nominal attribute's first value. With KEEL's ``@inputs``, only those are features. Relational
    attributes are refused. In a matrix, the columns of a string attribute depend on the values in
    that file, so declare it nominal if two files must line up.

    A date's format is a pattern of Java's SimpleDateFormat with English names, or else ISO 8601. A
    year of two digits lies within 80 years before today and 20 after. Up to three ``S`` count
    milliseconds, and more read a fraction. Week numbers and ambiguous zones such as IST are
    refused.

    Examples
    --------
    >>> from otree.datasets import load_arff
    >>> X, y = load_arff("iris.arff")  # doctest: +SKIP
    >>> X, Y = load_arff("yeast.arff.gz", labels=-14)  # doctest: +SKIP
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, got {type(path).__name__}.")
    check_choice("return_weights", return_weights, (False, True))
    pd = require("pandas", "arff")
    file = Path(path).expanduser()
    lines = read_text(file, encoding).removesuffix("\n").split("\n")
    header = read_header(file, lines)
    targets = find_targets(file, header, labels)

    # KEEL leaves out the attributes that are neither inputs nor outputs.
    usable = set(header.inputs + header.outputs if header.inputs else header.attributes)
    usable.difference_update([targets] if isinstance(targets, str) else targets)
    features = [attribute for name, attribute in header.attributes.items() if name in usable]
    if not features:
        raise ValueError(f"{file}: every attribute is a label, so no feature is left.")

    rows = read_rows(file, lines, header)
    if rows.weights and not return_weights:
        problem = "the row has a weight in braces, which only load_arff(return_weights=True) reads."
        raise error_at(file, min(rows.weights), problem)
    columns = ColumnConverter(file, rows)
    if rows.is_sparse:
        X = columns.matrix(features)
    else:
        X = pd.DataFrame({attribute.name: columns.series(attribute) for attribute in features})
    if isinstance(targets, list):
        y = pd.DataFrame({name: columns.label(header.attributes[name]) for name in targets})
    else:
        y = columns.series(header.attributes[targets])
    if return_weights:
        return X, y, np.array([rows.weights.get(line, 1.0) for line in rows.lines])
    return X, y
