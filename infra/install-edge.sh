#!/bin/sh
# Install or upgrade the edge agent: install-edge.sh WHEEL [FOLDER [MORE PACKAGES...]]
set -eu
wheel=${1:?Give the helmetloop wheel}
folder=${2:-/opt/helmetloop}
shift $(($# > 1 ? 2 : 1))

python3 -m venv "$folder"
# Compiling every module would add 50 MB, most of it for code that the agent never imports.
"$folder/bin/pip" install --quiet --no-compile -r "$(dirname "$0")/edge-requirements.txt" "$@"
"$folder/bin/pip" install --quiet --no-compile --no-deps --force-reinstall "$wheel"
"$folder/bin/pip" uninstall --quiet --yes pip setuptools
packages=$("$folder/bin/python" -I -c "import sysconfig; print(sysconfig.get_path('platlib'))")
# Only C programs link against this copy of ONNX Runtime. Python's module holds its own.
rm -f "$packages"/onnxruntime/capi/libonnxruntime.so.*
# A device trains nothing, converts no language model and runs none of NumPy's tests.
rm -rf "$packages/pipeline/starter/weights.safetensors" "$packages/onnxruntime/transformers" "$packages"/numpy/*/tests
# This checks the install, and compiles what the agent does import.
"$folder/bin/python" -I -c "import pipeline.cli.main, pipeline.edge.agent"
echo "Installed in $folder: $(du -s --block-size=MB "$folder" | cut -f1)"
