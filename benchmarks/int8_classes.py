"""How often a trained ResNet-50 keeps its top class in fp16 and int8, on crops of scikit-image's photographs.

The weights are microsoft/resnet-50 from Hugging Face, loaded into a Keras model. The exit status is 1 if
fewer than 97% of the crops on which fp32 is at least 50% sure keep their class.
"""

import argparse
import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
import thaw
from PIL import Image

SIDE = 224
TEST_CROPS = 500
CALIBRATION_CROPS = 100
LEAST_AGREEMENT = 0.97
PHOTOGRAPHS = [
    "astronaut.png", "brick.png", "camera.png", "chelsea.png", "clock_motion.png", "coffee.png", "coins.png",
    "motorcycle_left.png", "retina.jpg", "rocket.jpg",
]  # fmt: skip


def build_resnet50(path: Path) -> None:
    """Version 1.5, which has its strides in the 3x3 convolutions."""
    import keras
    from huggingface_hub import hf_hub_download
    from keras import layers
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download("microsoft/resnet-50", "model.safetensors"))

    def conv_norm(x: Any, name: str, stride: int = 1) -> Any:
        kernel = weights[f"resnet.{name}.convolution.weight"].transpose(2, 3, 1, 0)
        size, parts = kernel.shape[0], ("weight", "bias", "running_mean", "running_var")
        conv = layers.Conv2D(kernel.shape[-1], size, stride, use_bias=False)
        norm = layers.BatchNormalization(epsilon=1e-5)
        x = norm(conv(layers.ZeroPadding2D(size // 2)(x) if size > 1 else x))
        conv.set_weights([kernel])
        norm.set_weights([weights[f"resnet.{name}.normalization.{part}"] for part in parts])
        return x

    picture = keras.Input((SIDE, SIDE, 3), name="picture")
    x = layers.ReLU()(conv_norm(picture, "embedder.embedder", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            name, stride = f"encoder.stages.{stage}.layers.{block}", 2 if stage and not block else 1
            shortcut = x if block else conv_norm(x, f"{name}.shortcut", stride)
            x = layers.ReLU()(conv_norm(x, f"{name}.layer.0"))
            x = layers.ReLU()(conv_norm(x, f"{name}.layer.1", stride))
            x = layers.ReLU()(layers.Add()([conv_norm(x, f"{name}.layer.2"), shortcut]))
    classifier = layers.Dense(1000, activation="softmax", name="classes")
    model = keras.Model(picture, classifier(layers.GlobalAveragePooling2D()(x)))
    classifier.set_weights([weights["classifier.1.weight"].T, weights["classifier.1.bias"]])
    model.save(path)


def crops(count: int, seed: int) -> list[Image.Image]:
    """Of a sixth of a photograph up to all of it, in several shapes, and half of them mirrored."""
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        sys.exit("the photographs come with scikit-image; install it")
    photographs = [
        Image.open(Path(package.origin).parent / "data" / name).convert("RGB") for name in PHOTOGRAPHS
    ]
    random, found = np.random.default_rng(seed), []
    for i in range(count):
        photograph = photographs[i % len(photographs)]
        width, height = random.uniform(0.4, 1, 2) * photograph.size
        left, top = random.uniform(0, 1, 2) * (photograph.width - width, photograph.height - height)
        crop = photograph.resize(
            (SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + width, top + height)
        )
        found.append(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else crop)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the model and the crops")
    parser.add_argument("--max-error", type=float, help="for int8")
    args = parser.parse_args()
    path, folder = args.cache / "resnet50.keras", args.cache / "calibration"
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        build_resnet50(path)
    for i, crop in enumerate(crops(CALIBRATION_CROPS, seed=1)):
        crop.save(folder / f"{i:03}.png", compress_level=1)

    exact = thaw.load(path, preprocess="torch")
    answers = [(crop, exact.classify(np.asarray(crop), 1)[0]) for crop in crops(TEST_CROPS, seed=2)]
    sure = [(crop, best.label) for crop, best in answers if best.score >= 0.5]
    kinds = len({label for _, label in sure})
    print(f"fp32 is at least 50% sure on {len(sure)} of {TEST_CROPS} crops, of {kinds} classes")
    models = {
        "fp16": thaw.load(path, preprocess="torch", precision="fp16"),
        "int8": thaw.load(
            path, preprocess="torch", precision="int8", calibrate=folder, max_error=args.max_error
        ),
    }
    all_hold = True
    for precision, model in models.items():
        same = sum(model.classify(np.asarray(crop), 1)[0].label == label for crop, label in sure)
        print(f"{precision} has the same top class on {same} of them: {same / len(sure):.1%}")
        all_hold &= same >= LEAST_AGREEMENT * len(sure)
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
