from uspppm.cli import main

main(prog_name="uspppm")
