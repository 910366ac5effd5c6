"""The network that ``topobayes tlsa`` writes for time series with no design."""

import numpy as np

from ..exceptions import InputError
from ..tlsa import TLSA, Network
from ..tlsa.data import Subject
from ..tlsa.stats.networks import estimate_network
from .log import format_message, print_status
from .run import CommandRun


def write_network(run: CommandRun, model: TLSA, study: list[Subject], is_remote: bool) -> Network | None:
    """Estimate the network and write its edges, if `study` has time series and no design."""
    if study[0].columns or study[0].kind not in ("scans", "array") or model.n_sources < 2:
        return None
    if is_remote:
        run.log.exclusions.append("Network: it reads every image locally. Use TLSA.connectivity.")
        return None
    print_status("Estimating the network")
    series = []
    try:
        for subject, fit in zip(study, model.subjects_):
            images = np.concatenate([batch.images for batch in subject.iter_runs()])
            series.append(model.group_.extract_series(images, fit.layout.coords))
    except InputError as error:  # the fit is valid with too few images for a correlation
        run.log.exclusions.append(f"Network: {format_message(error)}.")
        return None
    network = estimate_network(series, "correlation", alpha=0.05, n_permutations=5000, seed=0)
    edges = np.triu_indices(model.n_sources, 1)
    table = {"source_a": edges[0] + 1, "source_b": edges[1] + 1, "correlation": network.mean[edges]}
    if len(study) > 1:
        table |= {"p_corrected": network.p_value[edges], "significant": network.significant[edges] * 1}
    run.output.write_table("network.csv", table)
    return network
