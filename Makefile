PYTHON ?= python3

.PHONY: demo test

demo: .venv/examples/ready
	.venv/examples/bin/python examples/lynx_hare.py

test: .venv/test/ready
	.venv/test/bin/ruff check .
	.venv/test/bin/ruff format --check .
	.venv/test/bin/mypy
	.venv/test/bin/lint-imports
	.venv/test/bin/pytest -q -n auto

# One virtual environment for each extra of pyproject.toml.
.venv/%/ready: pyproject.toml
	$(PYTHON) -m venv .venv/$*
	.venv/$*/bin/pip install --quiet --editable ".[$*]"
	touch $@
