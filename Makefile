# A front for CMake. Missing packages are installed first on Debian and Ubuntu; SETUP=true skips that.
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
SETUP ?= sh scripts/setup.sh
CMAKE_FLAGS ?=
BENCH_RUN ?=
PIP_FLAGS ?=
VENV = build/venv
IN_VENV = PATH="$(CURDIR)/$(VENV)/bin:$$PATH"
MAKEFLAGS += --no-print-directory

.PHONY: all bench demo test tests install lint format clean
.NOTPARALLEL:

all:
	@$(SETUP) build gpu
	@if [ ! -f build/cmake_install.cmake ]; then cmake -S . -B build -DSIDEBAND_TESTS=OFF $(CMAKE_FLAGS); \
	elif [ -n '$(CMAKE_FLAGS)' ]; then cmake -S . -B build $(CMAKE_FLAGS); fi
	@cmake --build build -j $(JOBS)

demo: all
	@sh scripts/demo.sh

# Builds the tests without running them.
tests:
	@$(SETUP) build gpu test
	@cmake -S . -B build -DSIDEBAND_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build build -j $(JOBS)

test: tests $(VENV)/for-tests
	cd build && ctest -j $(JOBS) --output-on-failure
	$(IN_VENV) python3 -m pytest -q -n $(JOBS) --dist loadfile tests/command
	PYTHONPATH="$(CURDIR)/build/python" $(IN_VENV) python3 -m pytest -q -n $(JOBS) --dist loadfile tests/python

# Compares the median of three runs with this hardware's baseline. BENCH_FLAGS="--save-baseline" records one first.
# BENCH_RUN goes to each run, as BENCH_RUN="--only image --device cuda".
bench: all
	@for run in 1 2 3; do build/sideband bench run $(BENCH_RUN) --out build/bench-$$run.json --overwrite >/dev/null || exit; done
	build/sideband bench merge build/bench-[123].json --out build/bench.json --overwrite $(BENCH_FLAGS)
	build/sideband bench compare build/bench.json bench/baselines

install: all
	cmake --install build --prefix "$(PREFIX)" --component library

lint: tests $(VENV)/for-.ci
	@$(SETUP) lint
	$(IN_VENV) bash scripts/lint.sh

format: $(VENV)/for-.ci
	@$(SETUP) lint
	$(IN_VENV) bash scripts/lint.sh --fix

clean:
	rm -rf build

# Made once only: making it again hides the system's packages for a moment from whatever is using it.
$(VENV)/bin/activate:
	@$(SETUP) test
	@python3 -m venv --system-site-packages $(VENV)

$(VENV)/for-%: %/requirements.txt | $(VENV)/bin/activate
	@echo "Installing from PyPI into $(VENV):" "$$(grep -v '^-' $< | xargs)"
	@$(VENV)/bin/python3 -m pip install --quiet --disable-pip-version-check $(PIP_FLAGS) -r $<
	@touch $@

$(VENV)/for-.ci: $(VENV)/for-tests
