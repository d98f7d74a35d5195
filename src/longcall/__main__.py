from longcall.cli import main

main()
