from data_owner.cli import main

main()
