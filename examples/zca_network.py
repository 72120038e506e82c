"""Put ZCA whitening in front of a small network, train it, save it and serve it.

It writes whitening.npz and classifier.onnx.
"""

import onnxruntime
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from gpupca import PCA

torch.manual_seed(0)
pixels, digits = load_digits(return_X_y=True)
split = train_test_split(pixels.astype("float32"), digits, random_state=0)
X, X_test, y, y_test = map(torch.from_numpy, split)
loader = DataLoader(TensorDataset(X, y), batch_size=64, shuffle=True)

pca = PCA(whiten="zca", whiten_eps=1.0).fit(loader)
network = nn.Sequential(pca.to_torch(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

optimiser = torch.optim.AdamW(network.parameters(), lr=3e-3)
for _ in range(15):
    for batch, labels in loader:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(batch), labels).backward()
        optimiser.step()

pca.save("whitening.npz")
any_batch = [{0: torch.export.Dim("batch")}]
options = {"input_names": ["pixels"], "external_data": False, "verbose": False, "dynamo": True}
torch.onnx.export(network.eval(), (X,), "classifier.onnx", dynamic_shapes=any_batch, **options)

# Serving needs neither gpupca nor torch, and takes raw pixels.
session = onnxruntime.InferenceSession("classifier.onnx")
served = session.run(None, {"pixels": X_test.numpy()})[0].argmax(1)
print(f"test accuracy when served: {(served == y_test.numpy()).mean():.3f}")
print("same answers as in torch:", (served == network(X_test).argmax(1).numpy()).all())
