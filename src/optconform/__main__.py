import sys

from optconform._cli import main

sys.exit(main())
