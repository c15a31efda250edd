"""The four pictures of an MLP's training run."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ground_tools.science.thermal_rules import DAY_THRESHOLD_K, DIFFERENCE_THRESHOLD_K, NIGHT_THRESHOLD_K
from ground_tools.train.master.pixels import Pixels, Split

Chances = Callable[[dict[str, np.ndarray]], np.ndarray]
_TRUE, _FALSE, _MISSED, _FIRE = "tab:green", "tab:blue", "tab:orange", "tab:red"
_SCATTER_POINTS = 4000


def draw_all(folder: Path, losses: np.ndarray, chances: Chances, split: Split) -> None:
    scores = np.where(split.picture_candidates, chances(split.picture.values), 0)
    figures = {
        "loss": _loss(losses),
        "decision-boundary": _boundary(chances, split.held_out),
        "prediction-map": _prediction_map(split.picture, scores),
        "errors": _errors(split.picture, scores),
    }
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=110)


def _loss(losses: np.ndarray) -> Figure:
    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(np.arange(1, len(losses) + 1), losses, linewidth=0.6)
    axes.set(title="Training loss", xlabel="step", ylabel="soft Dice + BCE")
    return figure


def _boundary(chances: Chances, pixels: Pixels) -> Figure:
    """Draws a slice through the four features for day and one for night, each at a typical SWIR radiance."""
    figure = Figure((12, 5), layout="constrained")
    t4, difference = np.meshgrid(np.linspace(280, 380, 160), np.linspace(-5, 80, 140))
    slices = (("Day", False, DAY_THRESHOLD_K, 3.0), ("Night", True, NIGHT_THRESHOLD_K, 0.1))
    for axes, (name, night, threshold_k, swir) in zip(figure.subplots(1, 2), slices, strict=True):
        surface = chances({"t4": t4, "t11": t4 - difference, "swir": np.full(t4.shape, swir)})
        shading = axes.contourf(t4, difference, surface, np.linspace(0, 1, 11), cmap="Reds", alpha=0.45)
        axes.contour(t4, difference, surface, [0.5], colors="black")
        for fire, colour, label in ((False, "grey", "clear"), (True, _FIRE, "fire")):
            shown = pixels[(pixels.fire == fire) & (pixels.night == night)].values
            x, y = (shown[role][:: len(shown[role]) // _SCATTER_POINTS + 1] for role in ("t4", "t11"))
            axes.scatter(x, x - y, s=2, c=colour, label=label)
        corner = [threshold_k, threshold_k, 380], [80, DIFFERENCE_THRESHOLD_K, DIFFERENCE_THRESHOLD_K]
        axes.plot(*corner, "--", color=_FALSE, label="threshold rule")
        title = f"{name}: boundary at SWIR {swir} W/m2/sr/um"
        axes.set(title=title, xlabel="T4 (K)", ylabel="T4 - T11 (K)", xlim=(280, 380), ylim=(-5, 80))
        axes.legend(loc="upper left", markerscale=4)
    figure.colorbar(shading, label="score")
    return figure


def _prediction_map(image: Pixels, scores: np.ndarray) -> Figure:
    figure = Figure((11, 10), layout="constrained")
    predicted, labelled, agreement, heat = figure.subplots(2, 2).flat
    found = scores >= 0.5
    _map(predicted, "MLP", image, {"fire": (found, _FIRE)})
    _map(labelled, "Labels", image, {"fire": (image.fire, _FIRE)})
    _map(agreement, "Agreement", image, {"agree": (found & image.fire, _TRUE), "differ": (found ^ image.fire, _MISSED)})
    figure.colorbar(heat.imshow(scores, "inferno", vmin=0, vmax=1, aspect="auto"))
    heat.set_title("Score")
    return figure


def _errors(image: Pixels, scores: np.ndarray) -> Figure:
    figure, found = Figure((8, 8), layout="constrained"), scores >= 0.5
    marks = {
        "true": (found & image.fire, _TRUE),
        "false": (found & ~image.fire, _FALSE),
        "missed": (~found & image.fire, _MISSED),
    }
    _map(figure.subplots(), "True, false and missed pixels", image, marks)
    return figure


def _map(axes: Any, title: str, image: Pixels, marks: dict[str, tuple[np.ndarray, str]]) -> None:
    """Draws marks over T4, on the sensor's own pixels."""
    axes.imshow(image.values["t4"], "gray", vmin=270, vmax=340, aspect="auto")
    for label, (mask, colour) in marks.items():
        rows, columns = np.nonzero(mask)
        axes.scatter(columns, rows, s=5, c=colour, marker="s", linewidths=0, label=f"{label}: {len(rows):,}")
    axes.set(title=title, xlabel="column", ylabel="line")
    axes.legend(loc="upper right", markerscale=3)
