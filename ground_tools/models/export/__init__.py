"""From trained networks to a checked bundle. `bundling` needs no torch; `convert` and `trained` do."""
