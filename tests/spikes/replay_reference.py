"""Replay scores of a (windows, bins) posterior, written out plainly."""

import numpy as np


def compute_correlation(posterior, times, circular=False):
    bins = posterior.shape[1]
    t, x = (a.ravel() for a in np.meshgrid(times, np.arange(bins), indexing="ij"))
    angle = 2 * np.pi * x / bins
    cov = np.cov([t, np.cos(angle), np.sin(angle)] if circular else [t, x], aweights=posterior.ravel())
    if circular:
        return np.sqrt(cov[0, 1:] @ np.linalg.solve(cov[1:, 1:], cov[0, 1:]) / cov[0, 0])
    return cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])


def line_scores(posterior, times, reach, circular=False):
    """{(first bin, last bin): mean probability within `reach` bins of that line}"""
    bins, scores = posterior.shape[1], {}
    rises = list(range(bins + (not circular)))
    while not circular and (rise := rises[-1] + -(-rises[-1] // 16)) <= 4 * (bins - 1):
        rises.append(rise)
    for rise in {*rises, *(-rise for rise in rises)}:
        offsets = np.sign(rise) * np.floor(abs(rise) * (times - times[0]) / np.ptp(times) + 0.5 + 1e-9)
        for start in range(bins) if circular else range(-3 * bins, 4 * bins):
            low, high = sorted([start, start + rise])
            if not circular and min(high, bins - 1 - low) < abs(rise) / 4:
                continue
            line = (start + offsets) % bins if circular else (start + offsets).clip(0, bins - 1)
            apart = np.abs(np.arange(bins) - line[:, None])
            near = (np.minimum(apart, bins - apart) if circular else apart) <= reach
            scores[start, start + rise] = (posterior * near).sum(1).mean()
    return scores


def compute_steps(posterior, centers, period=np.inf):
    apart = np.abs(np.diff(centers[posterior.argmax(1)], axis=0)).reshape(len(posterior) - 1, -1)
    return np.linalg.norm(np.minimum(apart, period - apart), axis=1)


def compute_score(name, posterior, times, circular, reach):
    """Higher is more like a journey."""
    if name == "correlation":
        return abs(compute_correlation(posterior, times, circular))
    if name == "line":
        return max(line_scores(posterior, times, reach, circular).values())
    bins = posterior.shape[1]
    lengths = compute_steps(posterior, np.arange(bins), bins if circular else np.inf)
    return -lengths.max() if name == "jump" else -lengths.sum()
