from rddl_transfer.cli import main

main()
