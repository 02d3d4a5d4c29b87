PYTHON ?= python3
BIN := .venv/bin
REQUEST ?= How many days do I have to return an item?

# uv is much faster, but does not read pip's settings: pip takes over where a mirror is set up for it alone.
INSTALL = $(BIN)/uv pip install -q --python $(@D)/bin/python -c constraints.txt $(PACKAGES) || \
	$(@D)/bin/python -m pip install -q -c constraints.txt $(PACKAGES)

.PHONY: docs run test test-cluster test-llama lint lint-wheel install

run: install
	@$(BIN)/signoff run "$$REQUEST"
export REQUEST

test: install
	$(BIN)/pytest -n 2 --dist worksteal -m "not embedded and not cluster"
	$(BIN)/pytest -m embedded

test-llama: install
	$(BIN)/pytest tests/models/llama_server.py

# Only their files are collected, because others import what this environment does not have.
test-cluster: .venv-cluster/installed
	.venv-cluster/bin/pytest -m cluster $$(grep -l mark.cluster tests/*/test_*.py)

# mypy and import-linter cannot follow the mapping of the root folders, so they read the tree that the wheel has.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && cp -Rp src/signoff pyproject.toml "$$tree" && \
	cp -Rp graphs nodes policies prompts "$$tree/signoff" && cd "$$tree" && \
	"$(CURDIR)/$(BIN)/mypy" --cache-dir "$(CURDIR)/.mypy_cache" signoff && \
	"$(CURDIR)/$(BIN)/lint-imports" --no-cache

# The wheel must hold every file of the source, which pyproject.toml lists by hand. Then the examples, as a user's type
# checker sees them: against the wheel, and with none of this project's settings.
lint-wheel: install
	@tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && mkdir "$$tree/source" && \
	cp -Rp src graphs nodes policies prompts pyproject.toml README.md LICENSE "$$tree/source" && \
	cp examples/*.py tests/project/typed_use.py "$$tree" && cd "$$tree" && rm -rf source/src/*.egg-info && \
	"$(CURDIR)/$(BIN)/python" -m pip install -q --no-deps --no-compile --target site ./source && \
	cp -Rp source/graphs source/nodes source/policies source/prompts source/src/signoff && \
	diff -rq -x __pycache__ source/src/signoff site/signoff && \
	PYTHONPATH=site "$(CURDIR)/$(BIN)/mypy" --strict --config-file= --cache-dir "$(CURDIR)/.mypy_cache/wheel" *.py

docs: install
	$(BIN)/python docs/team_file.py
	$(BIN)/python docs/reference.py

install: .venv/installed

.venv/installed: PACKAGES = -e ".[server,dev,anthropic,bedrock,google,ollama]"
.venv/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv ..."
	@test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install -q uv; }
	@$(INSTALL)
	@touch $@

# Aegra needs Python 3.12. A name on the PATH may be a shim of pyenv's that does not run.
.venv-cluster/bin/python: | .venv/installed
	@for python in python3.12 "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.12*/bin/python; do \
	  "$$python" -c "" 2>/dev/null && exec "$$python" -m venv .venv-cluster; \
	done; \
	command -v micromamba >/dev/null || { echo "Install Python 3.12, or micromamba to fetch it." >&2; exit 1; }; \
	micromamba create -qy -p "$(CURDIR)/.venv-cluster" --override-channels -c conda-forge python=3.12 pip

.venv-cluster/installed: PACKAGES = -e ".[cluster,dev]"
.venv-cluster/installed: pyproject.toml constraints.txt | .venv-cluster/bin/python
	@echo "Installing into .venv-cluster ..."
	@UV_COMPILE_BYTECODE=1 $(INSTALL)
	@touch $@

include benchmarks/bench.mk
include tests/frontends/frontends.mk
