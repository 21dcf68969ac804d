PYTHON ?= python3

.PHONY: demo test bench fuzz corpus

demo: .venv/demo/ready
	.venv/demo/bin/python examples/lynx_hare.py

test: .venv/test/ready
	.venv/test/bin/ruff check .
	.venv/test/bin/ruff format --check .
	.venv/test/bin/mypy
	.venv/test/bin/lint-imports
	.venv/test/bin/pytest -q -n auto

bench: .venv/bench/ready
	.venv/bench/bin/python benchmarks/race.py --torch --limit
	.venv/bench/bin/python benchmarks/solvers.py

# Options go in FUZZ, as in `make fuzz FUZZ="--count 500 --seed 7"`.
fuzz: .venv/test/ready
	PYTHONPATH=tests .venv/test/bin/python -m fuzz $(FUZZ)

# Options go in CORPUS, as in `make corpus CORPUS="pvlib --traceback"`.
CORPUS ?= --batch all --time
corpus: .venv/corpus/ready
	PYTHONPATH=benchmarks .venv/corpus/bin/python -m packages $(CORPUS)

# One virtual environment for each extra of pyproject.toml.
.venv/%/ready: pyproject.toml
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet --editable ".[$*]"
	touch $@
