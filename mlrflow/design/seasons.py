"""fourier(): a smooth pattern that repeats."""

from dataclasses import dataclass

import numpy as np

from mlrflow.columns import Array


@dataclass(frozen=True)
class Seasons:
    """sin(2πkx / period) and cos(2πkx / period), for k from 1 to `pairs`."""

    period: float
    pairs: int

    name = "Fourier series"
    knots = ()
    origin = None
    is_raw = False
    learned = None

    @property
    def labels(self) -> list[str]:
        return [f"{wave} {k}" for k, wave in self._waves]

    def columns(self, values: Array) -> Array:
        angles = 2 * np.pi * (values % self.period) / self.period
        return np.array([(np.sin if wave == "sine" else np.cos)(k * angles) for k, wave in self._waves])

    @property
    def _waves(self) -> list[tuple[int, str]]:
        """The sine of half the period is zero at every whole step, and is left out as in R's forecast::fourier."""
        waves = [(k, wave) for k in range(1, self.pairs + 1) for wave in ("sine", "cosine")]
        return [(k, wave) for k, wave in waves if not (wave == "sine" and 2 * k == self.period)]
