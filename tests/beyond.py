"""What the tests of the methods beside PCA share."""

import numpy as np
import scipy.linalg
from sklearn.datasets import make_swiss_roll


def angle(first, second):
    """The largest between the spans of two sets of columns."""
    assert first.shape == second.shape
    return scipy.linalg.subspace_angles(np.asarray(first, float), np.asarray(second, float)).max()


def roll(rows, columns=3, noise=0.05):
    """A Swiss roll, turned into so many dimensions."""
    points = make_swiss_roll(rows, noise=noise, random_state=0)[0]
    turn = np.linalg.qr(np.random.default_rng(1).standard_normal((columns, 3)))[0]
    return points @ turn.T


def classed(random, rows, columns, classes):
    """Correlated rows about their classes' means, in classes of uneven sizes."""
    y = np.append(np.arange(classes).repeat(2), random.geometric(0.3, rows - 2 * classes) % classes)
    X = random.standard_normal((rows, columns)) + random.standard_normal((classes, columns))[y]
    return X @ (np.eye(columns) + random.normal(0, 0.3 / columns**0.5, (columns, columns))) + 3, y
