# Each target sets up all that it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
BUILT_FROM := pyproject.toml setup.py CMakeLists.txt package.xml $(wildcard msg/* launch/*.py config/* scripts/*)

# PyPI's torch for Linux brings several GB of CUDA, which nothing here needs. A torch that is installed is kept.
CPU_TORCH := torch==2.13.0+cpu

.PHONY: demo train test lint clean

demo: $(VENV)/.installed
	@mkdir -p runs
	@bag=runs/demo-$$(date +%Y%m%d-%H%M%S) && $(RUN) $(BIN)/rtrl run double_pendulum --episodes 2 --record $$bag \
		&& page=$$($(RUN) $(BIN)/rtrl report $$bag) && echo "Open $$page in a browser."
	@echo "For the rtrl command and the examples: $(strip $(RUN) . $(BIN)/activate)"

train: $(VENV)/.installed-train
	$(RUN) $(BIN)/rtrl train dxl_reacher

test: $(VENV)/.installed-test
	$(RUN) $(BIN)/python -m pytest -n 3 $(PYTEST_ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build *.egg-info rtrl_ros/msg rtrl_ros/*.so

ifdef ROS_DISTRO
# A sourced ROS must not be mixed with the ROS wheels: build with colcon, and take only the rest from PyPI.
RUN := . $(VENV)/ros/setup.sh &&
VENV_ARGS := --system-site-packages
requirements = $$($(BIN)/python scripts/requirements.py $(1))
define build
	$(PIP) $(call requirements,) colcon-common-extensions
	$(BIN)/python -m colcon --log-base $(VENV)/log build --paths . --merge-install --symlink-install \
		--build-base $(VENV)/build --install-base $(VENV)/ros
	printf '#!/bin/sh\nexec "$(abspath $(BIN))/python" -P -m rtrl_ros "$$@"\n' > $(BIN)/rtrl && chmod +x $(BIN)/rtrl
endef
else
requirements = $$($(BIN)/python scripts/requirements.py --ros-wheels $(1))
define build
	$(PIP) --editable .
endef
endif

$(BIN)/python:
	$(PYTHON) -m venv $(VENV_ARGS) $(VENV)

$(VENV)/.installed: $(BUILT_FROM) | $(BIN)/python
	@echo "Installing into $(VENV), which takes a few minutes."
	$(build)
	@touch $@

$(VENV)/.installed-train: $(VENV)/.installed
	$(BIN)/python -m pip show --quiet torch 2>/dev/null || $(PIP) $(CPU_TORCH) 2>/dev/null \
		|| $(PIP) --extra-index-url https://download.pytorch.org/whl/cpu $(CPU_TORCH)
	$(PIP) $(call requirements,train)
	@touch $@

$(VENV)/.installed-test: $(VENV)/.installed-train
	$(PIP) $(call requirements,dev export fleet)
	@touch $@
