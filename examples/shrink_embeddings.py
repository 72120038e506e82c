"""Shrink float16 sentence embeddings for vector search, and measure what the search loses.

    python examples/shrink_embeddings.py [TEXT_FILE]

By default the text is Python's language reference, which comes with Python.
"""

import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from sentence_transformers import SentenceTransformer

from gpupca import PCA

text = Path(sys.argv[1]).read_text("utf-8") if sys.argv[1:] else "\n\n".join(topics.values())
pieces = (" ".join(piece.split()) for piece in re.split(r"(?<=[.?!])\s+|\n\n", text))
sentences = sorted({piece for piece in pieces if len(re.findall(r"[^\W\d]{2,}", piece)) >= 6})

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
vectors = model.encode(sentences, convert_to_tensor=True).half()
is_query = torch.arange(len(vectors)) % 10 == 0
queries, corpus = vectors[is_query], vectors[~is_query]


def top_ten(queries, corpus):
    return (queries.float() @ corpus.float().T).topk(10).indices


truth = top_ten(queries, corpus)


def recall(pca):
    found = top_ten(pca.transform(queries).half(), pca.transform(corpus).half())
    return (found[:, :, None] == truth[:, None]).any(2).float().mean()


print(f"{len(corpus)} sentences and {len(queries)} queries of {corpus.shape[1]} dimensions")
print("dimensions  recall@10 uncentred  centred")
for dimensions in (32, 64, 128, 192):
    uncentred = PCA(dimensions, center=False).fit(corpus)
    centred = PCA(dimensions).fit(corpus)
    print(f"{dimensions:10} {recall(uncentred):20.3f} {recall(centred):8.3f}")
