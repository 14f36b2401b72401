# Source this at the root: it activates an environment under target/ with the Python tools and test dependencies.
[ -d target/venv ] || python3 -m venv target/venv
source target/venv/bin/activate
pip install --quiet "pip>=25.1"
pip install --quiet --no-compile --group dev
