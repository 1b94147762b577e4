# Packaging and checking the SQL. The root Makefile includes this file.

PG_CONFIG ?= pg_config
PG_VERSIONS ?= 14 15 16 17 18
# Root's servers run as another account, which may be unable to enter the clone.
PG_PREFIX ?= $(if $(filter 0,$(shell id -u)),/var/cache/pgfcm,$(CURDIR)/.cache)/postgresql
# A PostgreSQL that has plpgsql_check, such as Debian's with postgresql-15-plpgsql-check.
CHECK_BINDIR ?= $(shell $(PG_CONFIG) --bindir)

.PHONY: all install tle test-versions check-sql

# What "pgxn install" runs before install.
all:
	$(MAKE) -C sql all PG_CONFIG="$(PG_CONFIG)"

# Copy the extension's files to the server of pg_config, for CREATE EXTENSION.
install:
	$(MAKE) -C sql install PG_CONFIG="$(PG_CONFIG)"

# Write build/pgfcm-tle.sql, which registers pgfcm with pg_tle.
tle:
	mkdir -p build
	$(PYTHON) sql/build.py --tle > build/pgfcm-tle.sql

# Run the tests on PostgreSQL 14 to 18 (needs micromamba).
test-versions: $(PG_VERSIONS:%=test-on-%)

test-on-%:
	test -x "$(PG_PREFIX)/$*/bin/postgres" || \
	    micromamba create --quiet --yes --prefix "$(PG_PREFIX)/$*" --channel conda-forge postgresql=$* pgvector
	PGFCM_TEST_DSN= PGFCM_TEST_BINDIR="$(PG_PREFIX)/$*/bin" $(MAKE) test

# Check the PL/pgSQL with plpgsql_check.
check-sql: $(VENV)/.has-test
	$(BIN)/python .ci/check_sql.py "$(CHECK_BINDIR)"
