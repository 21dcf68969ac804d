"""scikit-learn: metrics, kernels, preprocessing and small estimators."""

import numpy as np
from packages import at
from sklearn import covariance, decomposition, linear_model, metrics, mixture, preprocessing
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Y = X @ [1.0, -0.5, 0.3] + 0.3 * RNG.normal(size=30)
LABELS = (Y + RNG.normal(size=30) > 0).astype(int)
COUNTS = RNG.poisson(np.exp(0.5 * Y))
PROCESS = GaussianProcessRegressor(
    kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel(), optimizer=None
).fit(X, Y)
MIXTURE = mixture.GaussianMixture(2, init_params="random_from_data", random_state=0).fit(X)


@at(0.8, -0.4, 0.2)
def log_loss(p):
    return metrics.log_loss(LABELS, 1 / (1 + np.exp(-X @ p)))


@at(0.8, -0.4, 0.2)
def r2_score(p):
    return metrics.r2_score(Y, X @ p)


@at(0.4, -0.2, 0.1)
def tweedie_deviance(p):
    return metrics.mean_tweedie_deviance(COUNTS, np.exp(X @ p), power=1.5)


@at(1.2, 0.7, 0.4)
def silhouette(p):
    return metrics.silhouette_score(X * p, LABELS)


@at(0.4, 0.3)
def rbf_kernel(p):
    return Y @ metrics.pairwise.rbf_kernel(X, X + p[1], gamma=p[0]) @ Y


@at(1.2, 0.7, 2.0)
def matern_kernel(p):
    return Y @ kernels.Matern(length_scale=p, nu=2.5)(X) @ Y


@at(0.3, 0.8, -2.0)
def gaussian_process_likelihood(p):
    return PROCESS.log_marginal_likelihood(p)


@at(0.3, 0.8, -0.5)
def gaussian_process_prediction(p):
    mean, deviation = PROCESS.predict(p.reshape(1, -1), return_std=True)
    return mean[0] + 2 * deviation[0]


@at(0.5, 0.3, 0.8)
def standard_scaler(p):
    return np.sum(preprocessing.StandardScaler().fit_transform(np.exp(X * p)) ** 3)


@at(0.7, 1.4)
def ridge_validation_error(p):
    model = linear_model.Ridge(alpha=p[0]).fit(X[:20] * p[1], Y[:20])
    return metrics.mean_squared_error(Y[20:], model.predict(X[20:] * p[1]))


@at(0.1, 0.3)
def kernel_ridge(p):
    model = KernelRidge(alpha=p[0], kernel="rbf", gamma=p[1]).fit(X[:20], Y[:20])
    return np.mean((model.predict(X[20:]) - Y[20:]) ** 2)


@at(1.5, 0.9, 0.5)
def principal_components(p):
    return decomposition.PCA(2).fit(X * p).explained_variance_ratio_[0]


@at(2.5, 0.9, 0.5)
def ledoit_wolf(p):
    return np.linalg.slogdet(covariance.ledoit_wolf(X * p)[0])[1]


@at(0.3, 0.8, -0.5)
def mixture_density(p):
    return MIXTURE.score_samples(X[:5] + p).sum()
