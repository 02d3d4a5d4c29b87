# A team that mends a small Python project until its tests pass.
consent: read  # Where a rule asks the user to confirm, more than a plain yes counts.

workers:
  coder:
    does: Reads and changes the code of the project, to fix a bug or add a feature
    examples: [Make the failing test pass]
    instructions: >-
      Read the code and its tests first. Make the smallest change that does the job, with patch_file, and then say
      what you changed. The tests are run on your work, and you are told if they fail.
    tools: [{workspace: ./project}]  # Gives list_files, read_file, search_files and patch_file.
    writes: ["*.py"]  # So not tests/. A patch to any other path is refused.
    checks:
      # This runs the worker's code as you, in a copy of the folder. It is not a sandbox.
      - name: tests
        command: python -I -m unittest discover  # With -I, no file of the project can stand in for unittest.
        folder: ./project
        frozen: [tests]  # The copy gets the tests as they were when the work was handed out.

limits: {usd: 0.50}
