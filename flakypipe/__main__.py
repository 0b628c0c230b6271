from flakypipe.cli.main import main

main(prog_name="flakypipe")
