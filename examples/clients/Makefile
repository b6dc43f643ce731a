# Installs each language's gRPC tools and generates its stubs. Go's are committed, in gen/.
ROOT := ../..
PROTOS := $(wildcard $(ROOT)/proto/agentstep/*/*/*.proto)

.PHONY: all python typescript java
all: python typescript java

python:
	python3 -m venv python/.venv
	python/.venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r python/requirements.txt
	rm -rf python/agentstep python/buf
	PATH="$$PWD/python/.venv/bin:$$PATH" python -m grpc_tools.protoc -I $(ROOT)/proto -I $(ROOT)/third_party \
		--python_out=python --grpc_python_out=python --mypy_out=quiet:python --mypy_grpc_out=quiet:python \
		$(PROTOS) buf/validate/validate.proto

typescript:
	cd typescript && npm install --no-package-lock --no-audit --no-fund --ignore-scripts --silent && npm run --silent build

java:
	cd java && mvn --batch-mode --quiet compile dependency:build-classpath -Dmdep.outputFile=target/classpath
