"""An uncooled push-broom microbolometer: 3.8 um radiance in, uncalibrated counts out. Every figure is assumed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from flightsw.bands import MAX_COUNT, Band


@dataclass(frozen=True)
class Microbolometer:
    """One detector element a column. Radiances are in W/m2/sr/um, and a kelvin at 300 K is about 0.02 of those."""

    counts_per_radiance: float = 600.0
    offset_counts: float = 4000.0
    noise_radiance: float = 0.02
    column_stripe_radiance: float = 0.05
    line_stripe_radiance: float = 0.005
    non_uniformity: float = 0.01  # of each element's gain
    failed_share: float = 0.004  # of elements: dead, stuck hot, offset hot and flickering, equally often
    dropout_share: float = 1e-5  # of readings
    saturation_radiance: float = 20.0

    @property
    def band(self) -> Band:
        top = self.offset_counts + self.counts_per_radiance * self.saturation_radiance
        return Band("mwir", saturation=min(round(top), MAX_COUNT))

    def counts(self, radiance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns the sensor's counts.

        NaN becomes fill. The same generator state gives the same faults at any gain and offset.
        """
        lines, width = radiance.shape
        signal = radiance * np.asarray(rng.normal(1, self.non_uniformity, width), np.float32)
        signal += self.noise_radiance * rng.standard_normal(radiance.shape, np.float32)
        signal += np.asarray(rng.normal(0, self.column_stripe_radiance, width), np.float32)
        signal += rng.normal(0, self.line_stripe_radiance, (lines, 1)).astype(np.float32)
        for column in np.flatnonzero(rng.random(width) < self.failed_share):
            seen = signal[:, column]
            faults = (0.0, self.saturation_radiance, seen + rng.uniform(0.3, 5), seen + rng.normal(0, 1, lines))
            signal[:, column] = faults[rng.integers(len(faults))]
        signal.flat[rng.integers(signal.size, size=rng.binomial(signal.size, self.dropout_share))] = -1
        signal[np.isnan(radiance)] = np.nan
        return self.band.counts(signal * self.counts_per_radiance + self.offset_counts)
