"""Fit sources to one subject's fMRI, and decode the category of held-out runs.

The directory has bold.nii.gz, mask.nii.gz, and labels.tsv with each volume's label and run, as in the data of
Haxby et al. (2001). Volumes labelled "rest" are excluded after cleaning.
"""

import argparse
from pathlib import Path

import numpy as np

import topobayes as tb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sources", type=int, default=50)
    arguments = parser.parse_args()
    directory = arguments.directory
    scans = tb.Scans(
        directory / "bold.nii.gz",
        labels=directory / "labels.tsv",
        mask=directory / "mask.nii.gz",
        ignore="rest",
    )

    model = tb.TLSA(arguments.sources).fit(scans)
    subject, categories = model.subjects_[0], model.subjects_[0].layout.columns
    voxels, iterations = len(subject.layout.coords), len(model.objective_)
    print(f"{arguments.sources} sources in {voxels} voxels, after {iterations} iterations.")
    print("The sources that vary most between categories:\n")
    print(f"{'centre (mm)':>21}  width (mm)  strongest for")
    strength = subject.weights.std(axis=0) * np.linalg.norm(subject.basis(), axis=1)
    for k in np.argsort(-strength)[:5]:
        center = "".join(f"{value:7.1f}" for value in subject.centers[k])
        print(f"{center}  {subject.widths[k]:10.1f}  {categories[subject.weights[:, k].argmax()]}")

    decoded = tb.cross_decode(model, scans)
    print(
        f"\nHeld-out runs: {decoded.accuracy:.1%} of volumes correct, where chance is {decoded.chance:.1%}."
    )


if __name__ == "__main__":
    main()
