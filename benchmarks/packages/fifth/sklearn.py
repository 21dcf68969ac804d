"""scikit-learn: losses and scores, scalers, kernels and the predictions of fitted models."""

import numpy as np
from packages import at
from sklearn import cross_decomposition, decomposition, isotonic, linear_model, metrics, naive_bayes, preprocessing
from sklearn.gaussian_process import GaussianProcessClassifier, kernels

RNG = np.random.default_rng(5)
X = RNG.normal(size=(30, 3))
Y = X @ [1.0, -0.5, 0.3] + 0.3 * RNG.normal(size=30)
LABELS = (Y + RNG.normal(size=30) > 0).astype(int)
GAPPY = np.where(RNG.uniform(size=X.shape) < 0.1, np.nan, X)
POWER = preprocessing.PowerTransformer().fit(np.exp(X))
BAYES = naive_bayes.GaussianNB().fit(X, LABELS)
RIDGE = linear_model.BayesianRidge().fit(X, Y)
PARTIAL = cross_decomposition.PLSRegression(2).fit(X, Y)
COMPONENTS = decomposition.KernelPCA(2, kernel="rbf").fit(X)
CLASSIFIER = GaussianProcessClassifier(kernels.RBF(1.5), optimizer=None).fit(X, LABELS)
MONOTONE = isotonic.IsotonicRegression(out_of_bounds="clip").fit(X[:, 0], Y)


@at(0.8, -0.4, 0.2)
def pinball_loss(p):
    return metrics.mean_pinball_loss(Y, X @ p, alpha=0.9)


@at(0.8, -0.4, 0.2)
def explained_variance(p):
    return metrics.explained_variance_score(Y, X @ p)


@at(0.8, -0.4, 0.2)
def hinge_loss(p):
    return metrics.hinge_loss(2 * LABELS - 1, X @ p)


@at(1.2, 0.7, 0.4)
def davies_bouldin(p):
    return metrics.davies_bouldin_score(X * p, LABELS)


@at(0.8, -0.4, 0.2)
def deviance_explained(p):
    return metrics.d2_tweedie_score(np.exp(Y), np.exp(X @ p), power=2)


@at(0.5, 0.3, 0.8)
def robust_scaler(p):
    return np.mean(preprocessing.RobustScaler().fit_transform(np.exp(X * p)) ** 2)


@at(0.5, 0.3, 0.8)
def power_transform(p):
    return np.mean(POWER.transform(np.exp(X * p)) ** 2)


@at(1.2, 0.7, 0.4)
def centred_kernel(p):
    return Y @ preprocessing.KernelCenterer().fit_transform((1 + (X * p) @ X.T) ** 2) @ Y


@at(1.2, 0.7)
def rational_quadratic_kernel(p):
    return Y @ kernels.RationalQuadratic(length_scale=p[0], alpha=p[1])(X) @ Y


@at(1.2, 2.7)
def periodic_kernel(p):
    return Y @ kernels.ExpSineSquared(length_scale=p[0], periodicity=p[1])(X[:, :1]) @ Y


@at(1.2, 0.7, 0.4)
def distances_with_gaps(p):
    return np.nanmean(metrics.pairwise.nan_euclidean_distances(GAPPY * p, X[:4] + 0.5))


@at(0.3, 0.8, -0.5)
def naive_bayes_probability(p):
    return BAYES.predict_proba(X[:5] + p)[:, 1].sum()


@at(0.3, 0.8, -0.5)
def bayesian_ridge_bound(p):
    mean, deviation = RIDGE.predict(p.reshape(1, -1), return_std=True)
    return mean[0] + 2 * deviation[0]


@at(0.3, 0.8, -0.5)
def partial_least_squares(p):
    return np.sum(PARTIAL.predict(X[:5] * p) ** 2)


@at(0.3, 0.8, -0.5)
def kernel_components(p):
    return np.sum(COMPONENTS.transform(X[:5] + p) ** 2)


@at(0.3, 0.8, -0.5)
def gaussian_process_probability(p):
    return CLASSIFIER.predict_proba(X[:5] + p)[:, 1].sum()


@at(0.8, 0.1)
def isotonic_prediction(p):
    return MONOTONE.predict(p[0] * X[:, 1] + p[1]).mean()
