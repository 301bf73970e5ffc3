from illposed.cli import main

main()
