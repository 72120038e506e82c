"""Reduce scikit-learn's 1,797 images of digits from 64 pixels to 5 numbers each."""

from sklearn.datasets import load_digits

from gpupca import PCA

pixels = load_digits().data
pca = PCA(n_components=5)
scores = pca.fit_transform(pixels)

print(f"{pixels.shape} -> {scores.shape}")
print(pca.summary())
print(f"backend: {pca.report_.backend} ({pca.report_.reason})")
