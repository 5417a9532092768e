"""Trains the classifier of naive_bayes.tile on made-up documents, and tests it on others."""

from pathlib import Path
from typing import Any

import numpy as np

import tilec

KERNELS = tilec.load(Path(__file__).with_suffix(".tile"))


def train(x: Any, labels: Any, classes: int, kernels: Any = KERNELS) -> Any:
    """Gives the model: the log-probabilities of each class's words, and of the classes."""
    return kernels.normalize(*kernels.count(x, labels, C=classes))


def predict(x: Any, model: Any, kernels: Any = KERNELS) -> Any:
    return kernels.predict(x, *model)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    classes, words, documents = 5, 100, 400
    topics = random.dirichlet(np.ones(words), classes)
    labels = random.integers(0, classes, documents, np.int32)
    x = random.multinomial(20, topics[labels]).astype(np.float32)

    place: Any = tilec.to_device if tilec.devices() else np.asarray
    model = train(place(x[:300]), place(labels[:300]), classes)
    predicted = np.asarray(predict(place(x[300:]), model))
    print(f"accuracy on new documents: {np.mean(predicted == labels[300:]):.0%}")
