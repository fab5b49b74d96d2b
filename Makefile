# Builds and installs repcoord with PGXS: see docs/install.md.  To build
# outside the source tree, run "make -f /path/to/Makefile" in an empty folder.

root := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))

# These goals find or install a server themselves, so they must work on a
# machine that has no pg_config yet.  See docs/development.md.
tool_goals = compile test test-all test-slow demo bench bench-rows fuzz lint format dist deb

ifneq ($(filter-out $(tool_goals),$(or $(MAKECMDGOALS),all)),)
include $(root)/tools/extension.mk
endif

.PHONY: $(tool_goals)

compile test demo fuzz lint format dist deb:
	@$(root)/tools/$@

test-all:
	@TESTS='$(or $(TESTS),t)' $(root)/tools/test

test-slow:
	@TESTS='$(or $(TESTS),t/slow)' $(root)/tools/test

# CASE=mirror runs only the mirror's benchmark, and any other CASE leaves it out.
bench:
	@$(if $(filter mirror,$(CASE)),:,$(root)/bench/run)
	@$(if $(filter-out mirror,$(CASE))$(filter no,$(MIRROR)),:,$(root)/bench/mirror)

bench-rows:
	@$(root)/bench/rows
