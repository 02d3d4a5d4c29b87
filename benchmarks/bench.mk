# `make bench DATA=folder` measures every figure of docs/benchmarks.md, and `make bench-NAME` one benchmark's.
# Each keeps its result and its work in a folder of its own under OUT. Delete that folder to measure again.

OUT := benchmarks/out
PARTS := isolation async shadow probing published_rules branches objects all
# Those that are timed come first, and the embedded model's, which take longest, last.
BENCHMARKS := supervision-cost supervision-overhead supervision-growth search-speed tables startup-call startup-commands queries desk serving \
  aegra-1 aegra-2 load faults async-review async-review-busy latency routing routing-german doubt-fit search-accuracy search-languages search-multilingual cascade-fit cascade \
  keep-rule context-6000 context-1500 rules provenance checks judge-passages consent bill guarantees $(PARTS:%=guarantees-%) xquad chinook defaults \
  small-reader small-judge

RECORD = @benchmarks/record.sh $(@D)
ON_DATA = --data "$(DATA)"
ONE_CORE = $(if $(shell command -v taskset),taskset -c 0)

.PHONY: bench bench-data bench-parts $(BENCHMARKS:%=bench-%) FORCE
# Two at once would spoil each other's times.
.NOTPARALLEL:

bench: bench-data
	@$(MAKE) --no-print-directory --keep-going $(BENCHMARKS:%=bench-%)

bench-data:
	@$(PYTHON) benchmarks/data.py "$(DATA)"

data-%: FORCE
	@$(PYTHON) benchmarks/data.py "$(DATA)" $*

bench-parts: $(PARTS:%=bench-guarantees-%)

$(BENCHMARKS:%=bench-%): bench-%: $(OUT)/%/result.txt
	@echo "Finished: $<"

$(OUT)/xquad/result.txt: | data-xquad .venv/installed
	$(RECORD) $(BIN)/python benchmarks/xquad.py $(ON_DATA) --out $(@D)

$(OUT)/chinook/result.txt: | data-chinook .venv/installed
	$(RECORD) $(BIN)/python benchmarks/chinook.py $(ON_DATA) --out $(@D)

$(OUT)/defaults/result.txt: | data-xquad data-chinook .venv/installed
	$(RECORD) $(BIN)/python benchmarks/defaults.py $(ON_DATA) --out $(@D)

$(OUT)/search-%/result.txt: | data-xquad .venv/installed
	$(RECORD) $(BIN)/python benchmarks/search.py $* $(ON_DATA)

$(OUT)/tables/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/tables.py

$(OUT)/startup-%/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/startup.py $*

$(OUT)/supervision-%/result.txt: | .venv-bench/installed
	$(RECORD) $(ONE_CORE) .venv-bench/bin/python benchmarks/supervision $* --out $(@D)

$(OUT)/cascade-fit/result.txt: | data-gsm8k .venv/installed
	$(RECORD) $(BIN)/python benchmarks/gsm8k/fit.py $(ON_DATA)

$(OUT)/cascade/result.txt: | data-gsm8k .venv-bench/installed
	$(RECORD) .venv-bench/bin/python benchmarks/gsm8k $(ON_DATA) --split test --chart $(@D)/cascade.svg

$(OUT)/routing/result.txt: | data-clinc150 .venv-routing/installed
	$(RECORD) .venv-routing/bin/python benchmarks/routing.py $(ON_DATA) --split test --peer --out $(@D)

$(OUT)/routing-german/result.txt: | data-xquad data-clinc150 .venv/installed
	$(RECORD) $(BIN)/python benchmarks/routing_german.py $(ON_DATA)

$(OUT)/guarantees/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/guarantees.py --seeds 1000 --out $(@D)

$(OUT)/guarantees-%/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/guarantees.py --seeds 40 --part $* --out $(@D)

$(OUT)/keep-rule/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/keep_rule.py

$(OUT)/serving/result.txt: | .venv/installed
	$(RECORD) $(ONE_CORE) $(BIN)/python benchmarks/serving.py

$(OUT)/load/result.txt: | .venv/installed
	$(RECORD) $(ONE_CORE) $(BIN)/python benchmarks/load.py

$(OUT)/aegra-%/result.txt: | .venv-cluster/installed
	$(RECORD) .venv-cluster/bin/python benchmarks/serving.py --servers $*

$(OUT)/faults/result.txt: | .venv-cluster/installed
	$(RECORD) .venv-cluster/bin/python benchmarks/faults --runs 5000 --out $(@D)

$(OUT)/queries/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/queries.py

$(OUT)/desk/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/desk.py

$(OUT)/context-6000/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/airline/context.py $(ON_DATA) --budget 6000

$(OUT)/context-1500/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/airline/context.py $(ON_DATA) --budget 1500 --every 6

$(OUT)/provenance/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/agentdojo/held.py $(ON_DATA) --sample 30

$(OUT)/rules/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/airline/rules.py $(ON_DATA)

$(OUT)/latency/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/airline/latency.py $(ON_DATA)

$(OUT)/consent/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/airline/consent.py $(ON_DATA) --out $(@D)

$(OUT)/bill/result.txt: | data-tau-airline .venv-bench/installed
	$(RECORD) env PYTHONPATH=benchmarks/airline:benchmarks/supervision .venv-bench/bin/python benchmarks/airline/bill $(ON_DATA) --out $(@D)

$(OUT)/small-reader/result.txt: | data-tau-airline .venv/installed
	$(RECORD) $(BIN)/python benchmarks/airline/small_reader.py $(ON_DATA) --out $(@D)

$(OUT)/small-judge/result.txt: | data-ragtruth .venv/installed
	$(BIN)/python benchmarks/judge_eval.py $(ON_DATA) --out $(@D)
	$(RECORD) $(BIN)/signoff review eval $(@D)/answers.jsonl --team $(@D) --html $(@D)/plot.html

$(OUT)/checks/result.txt: | data-ragtruth data-tau-airline data-xquad .venv/installed
	$(RECORD) $(BIN)/python benchmarks/grounded.py $(ON_DATA)

$(OUT)/judge-passages/result.txt: | data-xquad .venv/installed
	$(RECORD) $(BIN)/python benchmarks/judge_passages.py $(ON_DATA) --languages en de zh ar

$(OUT)/doubt-fit/result.txt: | data-ragtruth .venv/installed
	$(RECORD) $(BIN)/python benchmarks/doubt_fit.py $(ON_DATA)

$(OUT)/async-review/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/late_review.py

$(OUT)/async-review-busy/result.txt: | .venv/installed
	$(RECORD) $(BIN)/python benchmarks/late_review.py --busy 5

# The peers have environments of their own, so that `make test` runs on what users get.
.venv-bench/bin/python .venv-routing/bin/python: | .venv/installed
	@$(BIN)/python -m venv $(@:/bin/python=)

.venv-bench/installed: PACKAGES = -e ".[bench]"
.venv-bench/installed: pyproject.toml constraints.txt | .venv-bench/bin/python
	@echo "Installing into $(@D) ..."
	@$(INSTALL)
	@touch $@

# semantic-router asks for older `openai` and `tokenizers` than Signoff's encoder runs on, so Signoff's pins come last.
.venv-routing/installed: PACKAGES = -e .
.venv-routing/installed: pyproject.toml constraints.txt | .venv-routing/bin/python
	@echo "Installing into $(@D) ..."
	@$(@D)/bin/pip install -q --no-warn-conflicts semantic-router==1.1.1
	@$(INSTALL)
	@touch $@
