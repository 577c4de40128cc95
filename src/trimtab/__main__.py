from trimtab.cli import main

raise SystemExit(main())
