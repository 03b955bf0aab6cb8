"""Values -> scores and alarms. Every detector is compiled, causal and bounded in memory."""

from streamgauge.detectors.base import Detection, Detector
from streamgauge.detectors.baselines import Always, Random
from streamgauge.detectors.gaussian import Gaussian
from streamgauge.detectors.hst import HalfSpaceTrees
from streamgauge.detectors.novelty import Novelty
from streamgauge.detectors.oesnn import OeSNN
from streamgauge.detectors.shape import Shape

__all__ = [
    "BY_NAME",
    "Always",
    "Detection",
    "Detector",
    "Gaussian",
    "HalfSpaceTrees",
    "Novelty",
    "OeSNN",
    "Random",
    "Shape",
]

BY_NAME: dict[str, type[Detector]] = {
    "novelty": Novelty,
    "shape": Shape,
    "oesnn": OeSNN,
    "hst": HalfSpaceTrees,
    "gaussian": Gaussian,
    "always": Always,
    "random": Random,
}
