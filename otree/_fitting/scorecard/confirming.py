"""Splits that were found on a sample, judged again on all the rows."""

import numpy as np
import scipy.sparse as sp

import otree._constants as constants
from otree._fitting.penalty import Penalty
from otree._fitting.scorecard.assembling import Draft, Measure, refit_jointly
from otree._fitting.scorecard.growing import split_penalty


def with_confirmed_splits(first: Draft, measure: Measure) -> Draft:
    """From the leaves up, a split goes unless its children's terms save more than its penalty.

    That is judged on a quadratic model of the loss, in which the node's own terms may make up for
    those of its children. The nodes that stay keep their first fits.
    """
    fitter, skeleton, at = first.fitter, first.skeleton, first.measure(measure)
    draft = refit_jointly(first, at)
    terms, node, (ridge, penalty) = draft.terms.copy(), draft.node, draft.penalties()
    gradient, hessian = at(terms, node).derivatives()
    parts = Penalty.of(fitter.config, fitter.training.weights.evidence.sum())
    share = constants.LINEAR_PENALTY if fitter.config.is_piecewise_linear else 1
    keeps_split = skeleton.is_split.copy()
    for split in np.flatnonzero(keeps_split)[::-1].tolist():
        children = [skeleton.children_left[split], skeleton.children_right[split]]
        if keeps_split[children].any():
            continue
        own, below = np.flatnonzero(node == split), np.flatnonzero(np.isin(node, children))
        both, n = np.r_[own, below], len(own)
        rows = hessian[both].toarray() if sp.issparse(hessian) else hessian[both]
        block, weight = np.ascontiguousarray(rows[:, both]), terms["weight"][below]
        with_split = fitter.newton(
            terms[both], (gradient[both], block), (ridge[both], penalty[both])
        )
        shift = np.einsum("ij,j->i", block[:, n:], weight)
        rise = (weight * (shift[n:] / 2 - gradient[below] - ridge[below] * weight / 2)).sum()
        left = gradient[own] - shift[:n], block[:n, :n].copy()
        without = fitter.newton(terms[own], left, (ridge[own], penalty[own]))
        saved = with_split.promise + rise - penalty[below].sum() - without.promise
        price = split_penalty(parts, fitter, draft.models[split], skeleton.n_terms.item(split))
        if saved <= share * price:
            keeps_split[split], new = False, np.r_[without.weights, 0 * weight]
            gradient = gradient + np.einsum("ij,i->j", rows, new - terms["weight"][both])
            terms["weight"][both] = new
    pruned, old = skeleton.subtree(keeps_split)
    return Draft.of(fitter, pruned, [first.models[each] for each in old.tolist()])
