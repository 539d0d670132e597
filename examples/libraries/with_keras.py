"""Keras on scikit-learn's digits."""

import argparse

import keras
from sklearn.datasets import load_digits

import bolab

log_to_bolab = keras.callbacks.LambdaCallback(
    on_epoch_end=lambda epoch, logs: bolab.log(logs, step=epoch + 1)
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
options = parser.parse_args()

keras.utils.set_random_seed(0)
images, labels = load_digits(return_X_y=True)
model = keras.Sequential([keras.layers.Dense(64, "relu"), keras.layers.Dense(10, "softmax")])
model.compile(keras.optimizers.Adam(options.lr), "sparse_categorical_crossentropy")
model.fit(images / 16, labels, epochs=9, validation_split=0.2, callbacks=[log_to_bolab])
