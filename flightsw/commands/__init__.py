"""One module per `flightsw` command, each with `add_arguments(parser)` and `main(args)`."""
