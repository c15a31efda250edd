"""The `flightsw-ground` program. Each command is a module with `add_arguments(parser)` and `main(args)`."""
