"""One module per `flightsw-ground` command, each with `add_arguments(parser)` and `main(args)`."""
