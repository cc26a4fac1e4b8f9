"""`python -m ralab` is the `ralab` command."""

from ralab import main

main()
