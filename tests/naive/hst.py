"""Half-space trees by River's own code, given our trees and a scaling written out by hand."""

import numpy as np
from river import anomaly
from river.tree.padded import PaddedBranch, PaddedLeaf


def river_twin(ours):
    """A River detector that has learnt nothing, with the unscaled trees of `ours`."""

    def tree(features, cuts, node=1):
        if node >= len(cuts):
            return PaddedLeaf(l_mass=0, r_mass=0)
        left, right = (tree(features, cuts, 2 * node + side) for side in (0, 1))
        return PaddedBranch(left, right, features[node], cuts[node], l_mass=0, r_mass=0)

    twin = anomaly.HalfSpaceTrees(ours.trees, ours.height, ours.window)
    twin.trees = [tree(*arrays) for arrays in zip(*ours.forest(ours.width), strict=True)]
    twin._tree_nodes = [list(root.iter_dfs()) for root in twin.trees]
    return twin


def run(ours, values):
    """Scores and alarms: each window is judged by a new twin, taught the one before."""
    scores, alarms = [0.0] * ours.window, [False] * ours.window
    for start in range(ours.window, len(values), ours.window):
        reference, judged = values[start - ours.window : start], values[start:][: ours.window]
        low, span = reference.min(axis=0), np.ptp(reference, axis=0)
        reference, judged = (
            [dict(enumerate(x)) for x in ((part - low) / span + 0.25) / 1.5]
            for part in (reference, judged)
        )
        twin = river_twin(ours)
        for x in reference:
            twin.learn_one(x)
        usual = np.mean([1 - twin.score_one(x) for x in reference])
        scores += [twin.score_one(x) for x in judged]
        alarms += [
            1 - score < ours.share * usual or min(x.values()) < 0 or max(x.values()) > 1
            for x, score in zip(judged, scores[start:], strict=True)
        ]
    return [(score + alarm) / 2 for score, alarm in zip(scores, alarms, strict=True)], alarms
