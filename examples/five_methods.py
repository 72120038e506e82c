"""Reduce one labelled Swiss roll to two dimensions by each method, and write methods.png."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_swiss_roll

import gpupca

X, along = make_swiss_roll(2000, noise=0.05, random_state=0)
# Five classes, one after another along the roll.
y = np.searchsorted(np.quantile(along, [0.2, 0.4, 0.6, 0.8]), along)
methods = {
    "PCA": gpupca.PCA(2),
    "KernelPCA": gpupca.KernelPCA(2, kernel="rbf", gamma=0.02),
    "LinearDiscriminantAnalysis": gpupca.LinearDiscriminantAnalysis(n_components=2),
    "LocallyLinearEmbedding": gpupca.LocallyLinearEmbedding(n_neighbors=12),
    "SpectralEmbedding": gpupca.SpectralEmbedding(n_neighbors=12),
}

figure, dots = Figure(figsize=(9, 6), layout="constrained"), {"c": y, "s": 4}
panel = figure.add_subplot(2, 3, 1, projection="3d", elev=12, azim=-70)
panel.scatter(*X.T, **dots)
panel.set(title="The data", xticks=[], yticks=[], zticks=[])
for place, (name, method) in enumerate(methods.items(), 2):
    panel = figure.add_subplot(2, 3, place, title=name, xticks=[], yticks=[])
    panel.scatter(*method.fit_transform(X, y).T, **dots)
figure.savefig("methods.png", dpi=100)
