from lightsage.cli.app import main

main()
