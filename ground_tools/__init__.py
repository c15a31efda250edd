"""Ground tools: ingest, simulation, decoding, reports, qualification, training and evaluation."""
