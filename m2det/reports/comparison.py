"""Networks side by side: a table, and a plot of AP against time."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from m2det.reports.plots import plotting


@dataclass(frozen=True)
class Entry:
    """One network. `ap` and `ap50` have a figure for each seed."""

    name: str
    input_size: int
    parameters: int
    gflops: float
    ms: float
    ap: tuple[float, ...]
    ap50: tuple[float, ...]


def table(entries: Sequence[Entry]) -> str:
    """In Markdown. AP and AP50 are means over the seeds."""
    lines = ["| network | input | parameters | GFLOPs | ms | AP | AP50 | AP by seed |", "|---|" + "---:|" * 7]
    for each in entries:
        cost = each.input_size, f"{each.parameters / 1e6:.1f}M", f"{each.gflops:.1f}", f"{each.ms:.1f}"
        figures = f"{fmean(each.ap):.3f}", f"{fmean(each.ap50):.3f}", ", ".join(f"{ap:.3f}" for ap in each.ap)
        lines.append(f"| {' | '.join(map(str, [each.name, *cost, *figures]))} |")
    return "\n".join(lines)


def plot(entries: Sequence[Entry]) -> str:
    """In SVG: a dot at each network's mean, on a line from its worst seed to its best."""
    with plotting(6.4, 4.2) as drawing:
        axes = drawing.axes
        width, height = max(each.ms for each in entries), np.ptp([ap for each in entries for ap in each.ap])
        for each in entries:
            (dot,) = axes.plot(each.ms, fmean(each.ap), "o")
            axes.vlines(each.ms, min(each.ap), max(each.ap), color=dot.get_color(), linewidth=1)
            in_line = (other for other in entries if abs(fmean(other.ap) - fmean(each.ap)) <= height / 20)
            shift, end = (-6, "right") if any(0 < other.ms - each.ms < width / 5 for other in in_line) else (6, "left")
            axes.annotate(each.name, (each.ms, fmean(each.ap)), (shift, 3), textcoords="offset points", ha=end)
        axes.margins(y=0.1)
        axes.set(xlabel="milliseconds an image", ylabel="AP", xlim=(0, 1.3 * width))
    return str(drawing.svg)
