import sys

from tuyere.cli import main

sys.exit(main())
