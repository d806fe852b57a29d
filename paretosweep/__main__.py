from paretosweep.cli import main

main()
