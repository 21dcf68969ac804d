"""Trains a small network on scikit-learn's handwritten digits, with a gradient for each example.

The loss is written for one image. `pg.vmap(pg.grad(loss))` gives every image of a batch its own gradient, so each
can be clipped before they are averaged. Their norms also point at the images that the network finds hardest.
"""

from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import plaingrad as pg

SIZES, BATCH, RATE, LARGEST_NORM = (64, 64, 10), 32, 0.5, 2.0


def predict(layers, x):
    for weights, bias in layers[:-1]:
        x = np.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def loss(layers, image, label):
    logits = predict(layers, image)
    return np.logaddexp.reduce(logits) - logits[label]


def gradients_and_norms(layers, images, labels):
    gradients = pg.vmap(pg.grad(loss), in_axes=(None, 0, 0))(layers, images, labels)
    squares = sum(np.sum(dw**2, axis=(1, 2)) + np.sum(db**2, axis=1) for dw, db in gradients)
    return gradients, np.sqrt(squares)


@pg.jit
def train_epoch(layers, images, labels):
    """Updates the weights in place."""
    for start in range(0, len(images) - BATCH + 1, BATCH):
        gradients, norms = gradients_and_norms(layers, images[start : start + BATCH], labels[start : start + BATCH])
        steps = RATE / BATCH * LARGEST_NORM / np.maximum(norms, LARGEST_NORM)
        for (weights, bias), (dw, db) in zip(layers, gradients):
            weights -= np.tensordot(steps, dw, axes=1)
            bias -= steps @ db


def accuracy(layers, images, labels):
    return np.mean(np.argmax(predict(layers, images), axis=1) == labels)


def load():
    """Training images, held-out images, and the labels of each."""
    images, labels = load_digits(return_X_y=True)
    return train_test_split(images / 16, labels, test_size=0.25, random_state=0, stratify=labels)


def train(images, held_images, labels, held_labels, epochs=40):
    """The layers, and the accuracy on the held-out images after each epoch."""
    rng = np.random.default_rng(0)
    layers = [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in pairwise(SIZES)]
    history = []
    for _ in trange(epochs, desc="training"):
        order = rng.permutation(len(images))
        train_epoch(layers, images[order], labels[order])
        history.append(accuracy(layers, held_images, held_labels))
    return layers, history


def plot(layers, history, images, labels, path):
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subfigures(1, 2)
    axes = left.subplots()
    axes.plot(np.arange(1, len(history) + 1), 100 * np.array(history))
    axes.set(xlabel="epoch", ylabel="held-out accuracy (%)")
    _, norms = gradients_and_norms(layers, images, labels)
    right.suptitle("held-out images with the largest gradients")
    for axes, n in zip(right.subplots(2, 4).flat, np.argsort(-norms)):
        axes.imshow(images[n].reshape(8, 8), cmap="gray_r")
        axes.set(xticks=[], yticks=[], xlabel=f"{labels[n]}, read as {np.argmax(predict(layers, images[n]))}")
    figure.savefig(path, dpi=120)


def main():
    images, held_images, labels, held_labels = load()
    layers, history = train(images, held_images, labels, held_labels)
    print(f"accuracy on {len(held_labels)} held-out images: {history[-1]:.1%}")
    plot(layers, history, held_images, held_labels, "digits.png")
    print("saved digits.png")


if __name__ == "__main__":
    main()
