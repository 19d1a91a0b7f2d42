"""Converts a detector to a plan, and lists what the plan finds in a picture."""

import argparse

import thaw

parser = argparse.ArgumentParser(description=__doc__)
for argument in ("model", "labels", "picture", "plan"):
    parser.add_argument(argument)
args = parser.parse_args()

# Once. The plan keeps the labels, and is all that another machine needs.
thaw.load(args.model, labels=args.labels).save(args.plan)

model = thaw.load(args.plan)
for found in model.detect(args.picture):
    print(found.label, found.name, f"{found.score:.2f}", *(f"{edge:.0f}" for edge in found.box))
