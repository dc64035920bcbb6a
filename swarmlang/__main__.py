from swarmlang.cli.main import main

main()
