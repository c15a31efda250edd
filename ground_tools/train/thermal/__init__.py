"""The two-band recipe, and the network and training that it shares with the one-band EmberNet."""
