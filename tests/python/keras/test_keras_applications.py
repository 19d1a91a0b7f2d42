"""The smallest model of each family of keras.applications. Run with `make slow`."""

import keras
import numpy as np
import pytest
import thaw
from keras_models import FORMATS, assert_close, save

SMALLEST_SIDES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}


def seed(model, images):
    """Gives weights under which activations neither vanish nor explode.

    With offsets near zero, a deep network amplifies rounding until Keras differs from its own float64 answer.
    """
    random = np.random.default_rng(0)
    for weight in model.weights:
        shape = tuple(weight.shape)
        if len(shape) > 1:
            weight.assign(random.standard_normal(shape, np.float32) * (2 / np.prod(shape[:-1])) ** 0.5)
        elif weight.trainable:
            weight.assign(random.uniform(-0.1, 0.1, shape) + (0 if weight.name == "bias" else 0.5))
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum, layer.epsilon = 0.0, 1e-2
    if norms:
        model(images, training=True)  # leaves the statistics of these images


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALLEST_SIDES)
def test_logits_agree_with_keras(name, tmp_path):
    shape = (SMALLEST_SIDES[name],) * 2 + (3,)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=shape, classes=10, classifier_activation=None
    )
    images = np.random.default_rng(1).uniform(0, 255, (8, *shape)).astype(np.float32)
    seed(model, images)
    logits = model(images[:2]).numpy()
    assert np.abs(logits[0] - logits[1]).max() > 0.02 * np.abs(logits).max()
    for ending in FORMATS:
        path = save(model, tmp_path, ending)
        (actual,) = thaw.load(path).run(images[:2]).values()
        assert_close(actual, logits, ending, tolerance=2e-4)
        path.unlink()
