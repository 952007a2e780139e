"""SciPy's form of each of RDDL's distributions."""

import numpy as np
from scipy import stats


class Kumaraswamy(stats.rv_continuous):
    def _cdf(self, x, a, b):
        with np.errstate(divide="ignore"):
            return -np.expm1(b * np.log1p(-(x**a)))


LAWS = {
    "Bernoulli": stats.bernoulli,
    "Discrete": lambda *chances: stats.rv_discrete(values=(range(len(chances)), chances)),
    "Poisson": stats.poisson,
    "Binomial": stats.binom,
    "Geometric": stats.geom,
    "NegativeBinomial": stats.nbinom,
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "Normal": lambda mean, variance: stats.norm(mean, variance**0.5),
    "Exponential": lambda mean: stats.expon(scale=mean),
    "Gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "Beta": stats.beta,
    "ChiSquare": stats.chi2,
    "Student": stats.t,
    "Weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "Pareto": lambda shape, scale: stats.lomax(shape, scale=scale),
    "Gompertz": lambda shape, rate: stats.gompertz(shape, scale=1 / rate),
    "Kumaraswamy": Kumaraswamy(a=0, b=1),
    "Gumbel": stats.gumbel_r,
    "Laplace": stats.laplace,
    "Cauchy": stats.cauchy,
}
