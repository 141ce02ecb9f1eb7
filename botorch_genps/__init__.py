"""Bayesian optimization on a learned set of valid designs, for BoTorch and Ax."""

from .acquisition.confidence import ConfidenceBound
from .designs.spec import TableSpec
from .generation.genps import DiffPS, GenPS
from .generation.optimize import optimize_acqf_manifold
from .models.confidence import BoundsWarning
from .models.features import RandomFourierFeatures
from .models.linear import BayesianLinearModel
from .models.lofav import LOFAV
from .models.losan import LOSAN, OFUL
from .models.manifold_gp import fit_manifold_gp
from .priors.base import Prior
from .priors.diffusion import DiffusionPrior
from .priors.external import DecoderPrior, SamplerPrior
from .priors.mixture import GaussianMixturePrior
from .priors.pool import PoolPrior
from .priors.screening import NoCandidateError

__all__ = [
    "LOFAV",
    "LOSAN",
    "OFUL",
    "BayesianLinearModel",
    "BoundsWarning",
    "ConfidenceBound",
    "DecoderPrior",
    "DiffPS",
    "DiffusionPrior",
    "GaussianMixturePrior",
    "GenPS",
    "NoCandidateError",
    "PoolPrior",
    "Prior",
    "RandomFourierFeatures",
    "SamplerPrior",
    "TableSpec",
    "fit_manifold_gp",
    "optimize_acqf_manifold",
]
