"""A pytest plugin that gives scikit-learn's own tests gpupca's class."""

import sklearn.decomposition

import gpupca


def pytest_configure():
    sklearn.decomposition.PCA = gpupca.PCA
