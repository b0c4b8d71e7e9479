"""Writes small Keras models into a folder. It runs in TensorFlow's environment, as a script."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def attention_network():
    frames = keras.Input((12, 8), name="frames")
    x = layers.Conv1D(16, 3, padding="same", activation="relu")(frames)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    x = x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x))
    classes = layers.Dense(5, activation="softmax")(layers.GlobalAveragePooling1D()(x))
    return keras.Model(frames, classes)


def main(folder):
    keras.utils.set_random_seed(0)
    model = attention_network()
    frames = np.random.default_rng(0).standard_normal((32, 1, 12, 8), np.float32)
    np.save(folder / "frames.npy", frames)
    np.save(folder / "expected.npy", model(frames[:, 0]))
    model.save(folder / "attention.keras")
    model.export(folder / "saved", input_signature=[tf.TensorSpec((1, 12, 8))], verbose=False)

    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in frames)
    (folder / "by_tensorflow.tflite").write_bytes(converter.convert())

    with_code = keras.Sequential([keras.Input((4,)), layers.Lambda(lambda x: x * 2)])
    with_code.save(folder / "lambda.keras")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
