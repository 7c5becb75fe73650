from kdps.cli.app import main

main()
