# Each target sets up all that it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet
requirements = $$($(BIN)/python scripts/requirements.py $(1))
BUILT_FROM := pyproject.toml setup.py CMakeLists.txt package.xml $(wildcard msg/* launch/*.py config/* scripts/* rtrl_ros/system/ros_wheels.*)

# A file's tests stay together and in order, so that its fixtures are made once.
PYTEST = $(RUN) $(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

# Containers often set this. Each of the tests' hundreds of processes would then compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

# PyPI's torch for Linux brings several GB of CUDA, which nothing here needs. A torch that is installed is kept.
CPU_TORCH := torch==2.13.0+cpu

.PHONY: install demo train test test-ros lint clean

demo: $(VENV)/.installed
	@mkdir -p runs
	@bag=runs/demo-$$(date +%Y%m%d-%H%M%S) && $(RUN) $(BIN)/rtrl run double_pendulum --episodes 2 --record $$bag \
		&& page=$$($(RUN) $(BIN)/rtrl report $$bag -o $$bag.html) && echo "Open $$page in a browser."
	@echo "For the rtrl command and the examples: $(strip $(RUN) . $(BIN)/activate)"

install: $(VENV)/.installed-train

train: $(VENV)/.installed-train
	$(RUN) $(BIN)/rtrl train dxl_reacher

test: $(VENV)/.installed-test
	$(PYTEST) $(PYTEST_ARGS)

# The tests that depend most on the release of ROS and on the middleware. They need no torch.
ROS_TESTS := test/communicators/test_lossy_link.py test/cli/test_stop_command.py test/ros test/core/test_loop_live.py \
	test/sim/test_sim_node.py test/test_packaging.py
test-ros: $(VENV)/.installed-pytest
	$(PYTEST) $(ROS_TESTS) $(PYTEST_ARGS)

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
define build
	$(PIP) $(call requirements,) colcon-common-extensions
	$(BIN)/python -m colcon --log-base $(VENV)/log build --paths . --merge-install --symlink-install \
		--build-base $(VENV)/build --install-base $(VENV)/ros
	printf '#!/bin/sh\nexec "$(abspath $(BIN))/python" "$(abspath scripts/rtrl)" "$$@"\n' > $(BIN)/rtrl
	chmod +x $(BIN)/rtrl
endef
else
TEST_MSGS := ros-$(or $(ROS_WHEELS),jazzy)-test-msgs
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
	$(PIP) $(call requirements,train vision onnx)
	@touch $@

$(VENV)/.installed-pytest: $(VENV)/.installed
	$(PIP) $(call requirements,test) $(TEST_MSGS)
	@touch $@

$(VENV)/.installed-test: $(VENV)/.installed-pytest $(VENV)/.installed-train
	$(PIP) $(call requirements,console dev export fleet lerobot onnx)
	@touch $@
