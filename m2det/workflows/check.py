"""Surveying a data set: `m2det check`."""

import logging
from pathlib import Path

from m2det.data.checks import audit
from m2det.data.reading import read_dataset
from m2det.files import unused, writable
from m2det.presets import preset as preset_called
from m2det.reports.survey import Survey

log = logging.getLogger(__name__)


def check(data: str | Path, *, preset: str = "small", out: str | Path | None = None) -> Survey:
    """Read a data set and list its problems. Box sizes are held against `preset`; `out` is a folder for the page."""
    network = preset_called(preset).network
    folder = None if out is None else writable(out)
    dataset = read_dataset(data, quiet=True)
    survey = Survey(dataset, audit(dataset), preset, network.input_size, network.prior_sizes)
    if folder:
        from m2det.reports.check_page import write_check_page  # Only a page is worth the wait for matplotlib.

        page = unused(folder / "check.html")
        write_check_page(page, survey)
        log.info("wrote %s", page)
    return survey
