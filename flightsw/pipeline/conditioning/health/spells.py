"""Follows stretches of lines on which something holds, from block to block."""

from __future__ import annotations

import itertools
from typing import Callable, Iterator, NamedTuple, Sequence

from flightsw.state.block import Block
from flightsw.state.sensor import Spell


class Stretch(NamedTuple):
    spell: Spell
    end_line: int
    ended: bool  # the next line is known not to belong to it


def follow(
    spells: dict[str, Spell], key: str, holds: Sequence[bool], block: Block, sudden: Callable[[int], bool]
) -> Iterator[Stretch]:
    """Yields each spell that lasts into a block, or ends at its first line. `spells` keeps the one that goes on.

    `sudden` is asked about a new spell's first row. Lost lines say nothing, so they go with the line above.
    """
    line, spell = block.first_line, spells.pop(key, None)
    holds = list(holds)
    for row in block.lost.on_lines(0, len(holds)).table()[0].tolist() if block.lost else ():
        holds[row] = holds[row - 1] if row else spell is not None
    for held, rows in itertools.groupby(holds):
        if held:
            spell = spell or Spell(line, sudden(line - block.first_line))
        elif spell:
            yield Stretch(spell, line, ended=True)
            spell = None
        line += len(list(rows))
    if spell:
        spells[key] = spell
        yield Stretch(spell, line, ended=False)
