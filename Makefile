PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
BUILD := build/cmake
CXX_FILES := $(shell find csrc examples include passes test -name '*.cpp' -o -name '*.h')

export PYTHON
export CMAKE_GENERATOR := Ninja
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: demo test lint format bench wheel build packages clean

demo: build
	$(BIN)/python -m torchgraft demo

test: build
	cmake -S . -B $(BUILD) -DTORCHGRAFT_BUILD_TESTS=ON --log-level=WARNING
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	$(BIN)/python -m pytest -q

lint: .venv/.installed
	@tools/install_packages.sh lint
	clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python tools/tidy.py $(filter %.cpp,$(CXX_FILES))

format: .venv/.installed
	@tools/install_packages.sh lint
	clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: build
	$(BIN)/pip install -q --no-build-isolation -e '.[peers]'
	$(BIN)/pip install -q --no-deps -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.models

wheel: build
	PYTHON=$(BIN)/python tools/build_wheel.sh dist

build: .venv/.installed
	cmake -S . -B $(BUILD) -DPython_EXECUTABLE=$(BIN)/python --log-level=WARNING
	cmake --build $(BUILD) --target _C
	cmake --install $(BUILD) --component python --prefix . >/dev/null

packages:
	@tools/install_packages.sh

.venv/.installed: requirements-dev.txt pyproject.toml setup.py | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	@echo "Compiling. The first build takes a few minutes."
	$(BIN)/pip install -q --no-build-isolation -e .
	touch $@

clean:
	rm -rf build torchgraft/*.so
