"""The arithmetic of kernel PCA, LDA and the two manifold embeddings, over any backend."""
