"""A product as the flight loop sees it: in corrected, registered lines of ground."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from flightsw.config.loading import default_profile, load_profile
from flightsw.config.profile import Profile
from flightsw.passfile import Landing, PassReader, Strip
from flightsw.pipeline.acquisition.ground_lines import ground_lines
from ground_tools.ingest.product import Block, Product


class _Strips(PassReader):
    """Reads a product's blocks as the strips of a pass."""

    def __init__(self, product: Product) -> None:
        self.header, self.ties, self._product = product.header, product.ties, product
        self.header_checksum, self.content_checksum, self.end_line = 0, 0, None

    def strips(self, from_line: int = 0, landing: Landing | None = None) -> Iterator[Strip]:
        for first_line, counts, _ in self._product.blocks():
            for top in range(0, len(counts), self.header.strip_lines):
                yield Strip(first_line + top, 0, counts[top : top + self.header.strip_lines])


def corrected(product: Product, profile: Profile | None) -> Product:
    """Frames are combined even with no profile. Readings that are known to be bad are fill."""
    header = product.header
    if not (profile or header.frames):
        return product
    raw = _Strips(product)
    reader = ground_lines(raw, profile or load_profile(default_profile(header.roles, header.labels)))

    def blocks() -> Iterator[Block]:
        return (Block(strip.first_line, strip.counts) for strip in reader.strips())

    return product if reader is raw else replace(product, header=reader.header, ties=reader.ties, blocks=blocks)
