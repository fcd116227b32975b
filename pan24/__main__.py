from pan24.cli import main

main(prog_name="pan24")
