# Each target first installs what it needs into .venv. Pass flags as in: make train ARGS="--model em"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: train play book test test-gradients test-browser gradcheck read notebooks check-notebooks mistakes lint bench

train: $(VENV)/.has-core
	$(BIN)/capsules-np train $(ARGS)

play: $(VENV)/.has-play
	$(BIN)/capsules-np play $(ARGS)

book: $(VENV)/.has-book book/node_modules book/wheels
	$(BIN)/python book/build.py

gradcheck: $(VENV)/.has-core
	$(BIN)/capsules-np gradcheck

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

test-gradients: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -m gradients

test-browser: book $(VENV)/.has-test $(VENV)/.has-browser
	$(BIN)/python -m pytest -q -m browser $(ARGS)

read: $(VENV)/.has-notebooks
	$(BIN)/python -m jupyterlab notebooks $(ARGS)

notebooks: $(VENV)/.has-test
	$(BIN)/python notebooks/build.py $(ARGS)

check-notebooks: $(VENV)/.has-test
	$(BIN)/python notebooks/build.py --check

mistakes: $(VENV)/.has-test
	$(BIN)/python tests/plant_mistakes.py

lint: $(VENV)/.has-dev $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/speed.py $(ARGS)

book/node_modules: book/package.json
	npm install --prefix book --silent --no-package-lock --ignore-scripts
	touch $@

book/wheels: book/browser-wheels.txt | $(VENV)/.has-core
	rm -rf $@ $@.part
	$(BIN)/python -m pip download -q --no-deps --only-binary :all: -r $< --dest $@.part \
		--platform pyemscripten_2026_0_wasm32 --python-version 3.14
	mv $@.part $@

$(VENV)/.has-core: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-core
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
