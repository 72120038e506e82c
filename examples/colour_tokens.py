"""Fit one PCA to DINOv2's patch tokens for several images, and draw its top three axes as colours.

    python examples/colour_tokens.py [IMAGE ...]

It writes tokens.png. By default the images are photographs that come with scikit-image.
"""

import sys

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader
from transformers import AutoModel

from gpupca import PCA

SIDE, PATCH = 448, 14
MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])

cat, astronaut = (Image.fromarray(photo()) for photo in (skimage.data.cat, skimage.data.astronaut))
others = ImageOps.mirror(cat).crop((30, 20, 310, 300)), astronaut.crop((90, 0, 370, 280))
photos = [Image.open(path) for path in sys.argv[1:]] or [cat, others[0], astronaut, others[1]]
images = np.stack([ImageOps.fit(photo.convert("RGB"), (SIDE, SIDE)) for photo in photos])
model = AutoModel.from_pretrained("facebook/dinov2-small", dtype=torch.bfloat16)


@torch.no_grad()
def patch_tokens(batch):
    pixels = (torch.from_numpy(np.stack(batch)) / 255 - MEAN) / DEVIATION
    tokens = model(pixels.permute(0, 3, 1, 2).bfloat16()).last_hidden_state
    return tokens[:, 1:]  # The first token stands for the whole image.


loader = DataLoader(images, batch_size=2, collate_fn=patch_tokens)
pca = PCA(3, whiten=True, feature_axis=-1).fit(loader)
scores = pca.transform(loader)

colours = (255 * torch.sigmoid(1.5 * scores)).byte().reshape(-1, SIDE // PATCH, SIDE // PATCH, 3)
maps = colours.numpy().repeat(PATCH, 1).repeat(PATCH, 2)
Image.fromarray(np.vstack([np.hstack(images), np.hstack(maps)])).save("tokens.png")
print(f"{pca.n_samples_} tokens of {pca.n_features_in_} features -> {tuple(scores.shape)}")
print(f"three axes hold {pca.explained_variance_ratio_.sum():.0%} of the variance; see tokens.png")
