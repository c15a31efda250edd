"""Fuzzes one parser with atheris: python -m tests.fuzz TARGET [SECONDS]. A finding is saved in the current folder."""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["flightsw", "ground_tools"]):
    from tests.fuzz.targets import Targets, mutate


def mutator(data, max_size, seed):
    rng = random.Random(seed)
    return mutate(data, rng)[:max_size] if seed % 3 else atheris.Mutate(data, max_size)


name, seconds = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "600"
with tempfile.TemporaryDirectory() as folder:
    targets, corpus = Targets(Path(folder)), Path(folder, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(targets.seeds(name)):
        (corpus / str(number)).write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=60", "-rss_limit_mb=2048", "-max_len=16384", "-len_control=0"]
    atheris.Setup([sys.argv[0], str(corpus), *limits], lambda data: targets.run(name, data), custom_mutator=mutator)
    atheris.Fuzz()
