from flightsw.cli.main import main

raise SystemExit(main())
