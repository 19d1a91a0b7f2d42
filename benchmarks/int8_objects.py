"""Whether a detector finds the same objects in int8 as in fp32. The exit status is 1 if it does not."""

import argparse
import sys
from pathlib import Path

import thaw

LEAST_OVERLAP = 0.8


def overlap(a: thaw.Detection, b: thaw.Detection) -> float:
    """The intersection over the union; 0 for objects of different classes."""
    width = min(a.box[2], b.box[2]) - max(a.box[0], b.box[0])
    height = min(a.box[3], b.box[3]) - max(a.box[1], b.box[1])
    if a.label != b.label or width <= 0 or height <= 0:
        return 0
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a.box, b.box))
    return width * height / (areas - width * height)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--calibrate", type=Path, required=True, help="other pictures, or arrays")
    args = parser.parse_args()
    exact = thaw.load(args.model)
    narrow = thaw.load(args.model, precision="int8", calibrate=args.calibrate)
    all_same = True
    for picture in args.pictures:
        expected, got = exact.detect(picture), narrow.detect(picture)
        overlaps = [max((overlap(a, b) for b in got), default=0) for a in expected]
        least = min(overlaps, default=1)
        print(
            f"{picture.name}: {len(expected)} objects in fp32, {len(got)} in int8; least overlap {least:.3f}"
        )
        all_same &= len(got) == len(expected) and least >= LEAST_OVERLAP
    return int(not all_same)


if __name__ == "__main__":
    sys.exit(main())
