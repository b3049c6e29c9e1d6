"""The parts of compare.py. Each `on_` module runs one case on one library, in that library's own venv."""
