"""Arrays in, arrays out: scenes, the published rules and the gate's candidates."""
