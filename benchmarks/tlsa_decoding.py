"""Accuracy and confidence of TLSA's decoders on held-out runs of the Haxby slice."""

from collections import defaultdict

import nibabel
import numpy as np

import topobayes as tb
from harness import public_recordings

N_SOURCES, N_FOLDS = 50, 4


def main() -> None:
    directory = public_recordings("images/haxby")
    bold = nibabel.load(directory / "bold.nii.gz")
    labels, runs = np.loadtxt(directory / "labels.tsv", dtype=str, skiprows=1).T
    volumes, runs = bold.get_fdata(), runs.astype(int)

    outcomes = defaultdict(list)
    for fold in range(N_FOLDS):
        train = runs % N_FOLDS != fold
        image = nibabel.Nifti1Image(volumes[..., train], bold.affine)
        scans = tb.Scans(image, labels=labels[train], runs=runs[train], ignore="rest")
        subject = tb.TLSA(N_SOURCES).fit(scans, mask=directory / "mask.nii.gz").subjects_[0]
        names = np.array(subject.layout.columns)
        candidates = np.eye(len(names))
        decoder = subject.volume_decoder(candidates)
        for run in np.unique(runs[~train]):
            image, truth = nibabel.Nifti1Image(volumes[..., runs == run], bold.affine), labels[runs == run]
            decoder.reset()
            results = {
                "Default": subject.decode_discrete(image, candidates),
                '`noise="white"`': subject.decode_discrete(image, candidates, noise="white"),
                "One volume at a time": np.array(
                    [decoder.push(volumes[..., t]) for t in np.flatnonzero(runs == run)]
                ),
            }
            for method, scores in results.items():
                pairs = np.column_stack([names[scores.argmax(axis=1)] == truth, np.exp(scores.max(axis=1))])
                outcomes[method] += list(pairs[truth != "rest"])

    print("| Decoder | Right | Mean probability given to its choice |")
    print("|---|--:|--:|")
    for method, pairs in outcomes.items():
        right, confidence = np.mean(pairs, axis=0)
        print(f"| {method} | {right:.0%} | {confidence:.0%} |")


if __name__ == "__main__":
    main()
