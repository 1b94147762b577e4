"""The report's two plots, drawn without pyplot so that they need no screen and leave no global state."""

import colorsys
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Patch
from matplotlib.ticker import MaxNLocator, NullLocator

from pgfcm.database import Row
from pgfcm.report.sample import Projection

INK, MUTED, RULE = "#1c2430", "#5d6878", "#e6e9ee"
PALETTE = ("#2f6fce", "#e8821e", "#149c7c", "#cf4a7d", "#7d5bc6", "#b59a0f", "#2ba6c9", "#c8402f", "#6b9e2e", "#8a6248")
ELLIPSE_RADIUS = math.sqrt(-2 * math.log(0.05))  # holds 95% of a two-dimensional Gaussian
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a column named "$ in, $ out" is text
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "pgfcm",
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.labelpad": 8,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "figure.constrained_layout.use": True,
}


class _Plot(Figure):
    """A figure that keeps its style whenever it is drawn, and that a notebook shows without pyplot."""

    def savefig(self, *arguments: Any, **named: Any) -> None:
        with _styled():
            super().savefig(*arguments, **named)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def color(cluster: int) -> str:
    if cluster <= len(PALETTE):
        return PALETTE[cluster - 1]
    # Steps of the golden ratio keep any number of hues apart.
    return to_hex(colorsys.hls_to_rgb(cluster * 0.618034 % 1, 0.36 + 0.08 * (cluster % 3), 0.6))


def in_frame(projection: Projection) -> list[Row]:
    """The points without the few that are so far out that they would squeeze the rest into a corner."""
    if projection.is_map:
        return projection.points
    places = np.array([point["coordinates"] for point in projection.points])
    bulk = np.vstack([np.quantile(places, [0.02, 0.98], axis=0), [row["center"] for row in projection.clusters]])
    margin = np.ptp(bulk, axis=0).max() / 2
    inside = ((places >= bulk.min(axis=0) - margin) & (places <= bulk.max(axis=0) + margin)).all(axis=1)
    return list(itertools.compress(projection.points, inside))


def clusters_svg(projection: Projection) -> str:
    with _figure(11, 5.8) as (figure, axes):
        _draw_clusters(axes, projection)
        return _svg(figure)


def clusters_figure(projection: Projection, title: str, names: dict[int, str]) -> Figure:
    """The plot, with a legend of the clusters that have a name."""
    with _figure(9, 6) as (figure, axes):
        _draw_clusters(axes, projection)
        axes.set_title(title, loc="left", fontweight="bold", fontsize=13, pad=10)
        if names:
            keys = [Patch(color=color(j), label=textwrap.fill(f"{j}: {name}", 28)) for j, name in names.items()]
            figure.legend(handles=keys, loc="outside right center", frameon=False)
        return figure


def convergence_svg(history: list[Row], eps: float | None) -> str | None:
    """Delta at each iteration, with hollow marks where an iteration read only a sample."""
    steps = [step for step in history if step["delta"] is not None and 0 < step["delta"] < math.inf]
    if not steps:
        return None
    with _figure(5.4, 3.3) as (figure, axes):
        x, y = [step["s"] for step in steps], [step["delta"] for step in steps]
        most = max(step["n"] for step in history)
        faces = [INK if step["n"] == most else "white" for step in steps]
        axes.plot(x, y, color=INK, linewidth=1.2)
        axes.scatter(x, y, s=20 if len(x) < 60 else 6, facecolors=faces, edgecolors=INK, linewidths=1, zorder=3)
        if eps:
            axes.axhline(eps, color=MUTED, linewidth=1, linestyle=(0, (4, 3)))
            axes.annotate("eps", (1, eps), (4, -3), ("axes fraction", "data"), "offset points", color=MUTED)
        axes.set(yscale="log", xlabel="iteration", ylabel="change (delta)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:.0e}")
        return _svg(figure)


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@contextmanager
def _figure(width: float, height: float) -> Iterator[tuple[Figure, Axes]]:
    with _styled():
        figure = _Plot((width, height))
        yield figure, figure.subplots()


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=200, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def _draw_clusters(axes: Axes, projection: Projection) -> None:
    points, k = in_frame(projection), len(projection.clusters)
    flat = len(projection.components) < 2 and not projection.is_map  # one feature: the membership takes the other axis
    membership = np.array([point["membership"] for point in points])
    x = [point["coordinates"][0] for point in points]
    y = membership if flat else [point["coordinates"][1] for point in points]

    colors = to_rgba_array([color(point["cluster"]) for point in points])
    certainty = np.clip((membership - 1 / k) / (1 - 1 / k), 0, 1) if k > 1 else membership
    edges: Any = colors.copy()
    edges[:, 3] = 0.75 if len(points) < 1000 else 0.35
    colors[:, 3] = 0.06 + 0.8 * certainty**2
    size = float(np.clip(500 / math.sqrt(max(len(points), 1)), 9, 42))
    # As one picture, thousands of points weigh less than as shapes.
    axes.scatter(x, y, s=size, facecolors=colors, edgecolors=edges, linewidths=0.5, rasterized=len(points) > 1000)

    for cluster in projection.clusters:
        center = (cluster["center"][0], 1.0 if flat else cluster["center"][1])
        tint = color(cluster["cluster"])
        if cluster["covariance"] is not None and not flat:
            axes.add_patch(_ellipse(center, cluster["covariance"], tint)).set_gid(f"ellipse-{cluster['cluster']}")
        badge = {"boxstyle": "circle,pad=0.32", "facecolor": "white", "edgecolor": tint, "linewidth": 2}
        axes.update_datalim([center])
        axes.annotate(
            str(cluster["cluster"]),
            center,
            ha="center",
            va="center",
            weight="bold",
            size=9 if k <= 20 else 6,
            bbox=badge,
        )

    if projection.is_map:
        _draw_map_axes(axes, float(np.median(y)))
    else:
        axes.set_xlabel(_axis_title(projection, 0))
        axes.set_ylabel("membership" if flat else _axis_title(projection, 1))
        axes.set_aspect("auto" if flat else "equal", adjustable="datalim")  # round clusters look round
    axes.autoscale_view()


def _draw_map_axes(axes: Axes, latitude: float) -> None:
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.xaxis.set_major_formatter(lambda degrees, _: f"{math.remainder(degrees, 360):zg}°")
    axes.yaxis.set_major_formatter(lambda degrees, _: f"{degrees:zg}°" if abs(degrees) <= 90 else "")
    # Shapes are true at the middle latitude, unless that is near a pole.
    axes.set_aspect(1 / max(math.cos(math.radians(latitude)), 0.2), adjustable="datalim")


def _ellipse(center: tuple[float, float], covariance: list[list[float]], tint: str) -> Ellipse:
    variances, directions = np.linalg.eigh(np.reshape(covariance, (2, 2)))
    width, height = 2 * ELLIPSE_RADIUS * np.sqrt(np.maximum(variances, 0))
    angle = math.degrees(math.atan2(directions[1, 0], directions[0, 0]))
    return Ellipse(
        center,
        width,
        height,
        angle=angle,
        facecolor=(tint, 0.05),
        edgecolor=tint,
        linewidth=1.2,
    )


def _axis_title(projection: Projection, axis: int) -> str:
    """As in `Component 1, 73% of the variance` and, below that, `mostly income - age`."""
    component = projection.components[axis]
    title = f"Component {axis + 1}, {component['explained']:.0%} of the variance"
    if not projection.features:
        return title
    ranked = sorted(zip(component["loadings"], projection.features, strict=True), key=lambda pair: -abs(pair[0]))
    leading = [
        f"{'+' if loading > 0 else '-'} {name if len(name) <= 20 else name[:19] + '…'}"
        for loading, name in ranked[:3]
        if abs(loading) >= abs(ranked[0][0]) / 2
    ]
    mostly = " ".join(leading).removeprefix("+ ")
    return f"{title}\nmostly {mostly}"
